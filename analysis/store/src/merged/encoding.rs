//! Values as CBOR. A record is an array of its fields; a choice is its code and then its fields.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::hash::{BuildHasher, Hash};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hpprof_model::{CodeId, FileId, FunctionId, MetricId, ModuleId, NodeId, SiteId};
use indexmap::IndexSet;
use minicbor::data::Type;
use minicbor::decode::Error;
use minicbor::{Decoder, Encoder};
use prost::Message;

pub type Out = Encoder<Vec<u8>>;
pub type Put = Result<(), minicbor::encode::Error<Infallible>>;
pub type Got<T> = Result<T, Error>;

pub struct In<'b> {
    cbor: Decoder<'b>,
    needed: Sizes,
}

pub trait Stored: Sized {
    fn put(&self, out: &mut Out) -> Put;

    fn get(input: &mut In) -> Got<Self>;

    /// What a record's field is when the file is older than the field.
    fn absent() -> Got<Self> {
        Err(Error::message("a field is missing"))
    }
}

pub fn encode(value: &impl Stored) -> Vec<u8> {
    let mut out = Encoder::new(Vec::new());
    value.put(&mut out).expect("a vector takes any bytes");
    out.into_writer()
}

/// Also gives the sizes that the tables must have for the value's ids to lie inside them.
pub fn decode<T: Stored>(bytes: &[u8]) -> Result<(T, Sizes)> {
    let mut input = In {
        cbor: Decoder::new(bytes),
        needed: Sizes::default(),
    };
    Ok((T::get(&mut input)?, input.needed))
}

/// An array that is being read.
pub struct Fields<'a, 'b> {
    input: &'a mut In<'b>,
    left: u64,
}

impl<'a, 'b> Fields<'a, 'b> {
    pub fn of(input: &'a mut In<'b>) -> Got<Self> {
        let left = input
            .cbor
            .array()?
            .ok_or_else(|| Error::message("an array has no length"))?;
        Ok(Self { input, left })
    }

    pub fn take<T: Stored>(&mut self) -> Got<T> {
        if self.left == 0 {
            return T::absent();
        }
        self.left -= 1;
        T::get(self.input)
    }

    /// Passes over fields that a later release added.
    pub fn finish<T>(self, value: T) -> Got<T> {
        (0..self.left).try_for_each(|_| self.input.cbor.skip())?;
        Ok(value)
    }
}

macro_rules! record {
    ($($name:ident { $($field:ident),+ $(; not $($unstored:ident),+)? })+) => {$(
        impl $crate::merged::encoding::Stored for $name {
            fn put(&self, out: &mut $crate::merged::encoding::Out) -> $crate::merged::encoding::Put {
                out.array([$(stringify!($field)),+].len() as u64)?;
                $($crate::merged::encoding::Stored::put(&self.$field, out)?;)+
                Ok(())
            }

            fn get(input: &mut $crate::merged::encoding::In) -> $crate::merged::encoding::Got<Self> {
                let mut fields = $crate::merged::encoding::Fields::of(input)?;
                let value = Self { $($field: fields.take()?,)+ $($($unstored: Default::default(),)+)? };
                fields.finish(value)
            }
        }
    )+};
}
pub(super) use record;

macro_rules! choice {
    ($($name:ident { $($code:literal $variant:ident $(($inner:ident))? $({ $($field:ident),+ })?),+ })+) => {$(
        impl $crate::merged::encoding::Stored for $name {
            fn put(&self, out: &mut $crate::merged::encoding::Out) -> $crate::merged::encoding::Put {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),+ })? => {
                        out.array(["code" $(, stringify!($inner))? $($(, stringify!($field))+)?].len() as u64)?.u32($code)?;
                        $($crate::merged::encoding::Stored::put($inner, out)?;)?
                        $($($crate::merged::encoding::Stored::put($field, out)?;)+)?
                    }
                )+}
                Ok(())
            }

            fn get(input: &mut $crate::merged::encoding::In) -> $crate::merged::encoding::Got<Self> {
                let mut fields = $crate::merged::encoding::Fields::of(input)?;
                let value = match fields.take::<u32>()? {
                    $($code => {
                        $(let $inner = fields.take()?;)?
                        Self::$variant $(($inner))? $({ $($field: fields.take()?),+ })?
                    })+
                    other => return Err(minicbor::decode::Error::unknown_variant(other.into())),
                };
                fields.finish(value)
            }
        }
    )+};
}
pub(super) use choice;

macro_rules! ids {
    ($($id:ident in $table:ident),+) => {
        /// How many entries each of the job's tables has.
        #[derive(Clone, Copy, Default)]
        pub struct Sizes {
            $(pub $table: usize,)+
        }

        impl Sizes {
            pub fn must_hold(&self, needed: &Self) -> Result<()> {
                $(ensure!(needed.$table <= self.$table, "it refers to {} that it does not have", stringify!($table));)+
                Ok(())
            }
        }

        $(impl Stored for $id {
            fn put(&self, out: &mut Out) -> Put {
                self.0.put(out)
            }

            fn get(input: &mut In) -> Got<Self> {
                let id = Self(input.cbor.u32()?);
                input.needed.$table = input.needed.$table.max(id.index() + 1);
                Ok(id)
            }
        })+
    };
}

ids!(ModuleId in modules, FileId in files, FunctionId in functions, SiteId in sites, CodeId in code, NodeId in nodes, MetricId in metrics);

macro_rules! scalars {
    ($($scalar:ty),+) => {$(
        impl Stored for $scalar {
            fn put(&self, out: &mut Out) -> Put {
                out.encode(self)?.ok()
            }

            fn get(input: &mut In) -> Got<Self> {
                input.cbor.decode()
            }

            fn absent() -> Got<Self> {
                Ok(Self::default())
            }
        }
    )+};
}

scalars!(bool, u32, u64, usize, i32, String);

impl Stored for hprun_profile::MetricFlags {
    fn put(&self, out: &mut Out) -> Put {
        self.bits().put(out)
    }

    fn get(input: &mut In) -> Got<Self> {
        u32::get(input).map(Self::from_bits_truncate)
    }
}

impl Stored for Vec<u8> {
    fn put(&self, out: &mut Out) -> Put {
        out.bytes(self)?.ok()
    }

    fn get(input: &mut In) -> Got<Self> {
        Ok(input.cbor.bytes()?.to_vec())
    }

    fn absent() -> Got<Self> {
        Ok(Vec::new())
    }
}

impl<const N: usize> Stored for [u8; N] {
    fn put(&self, out: &mut Out) -> Put {
        out.bytes(self)?.ok()
    }

    fn get(input: &mut In) -> Got<Self> {
        input.cbor.bytes()?.try_into().map_err(Error::message)
    }
}

/// A long list of small numbers. As a protocol buffer it is shorter than in CBOR, and faster.
#[derive(Message)]
pub struct Integers {
    #[prost(sint64, repeated, tag = 1)]
    pub list: Vec<i64>,
}

impl Stored for Integers {
    fn put(&self, out: &mut Out) -> Put {
        self.encode_to_vec().put(out)
    }

    fn get(input: &mut In) -> Got<Self> {
        Self::decode(input.cbor.bytes()?).map_err(Error::message)
    }
}

/// Bytes, since a path need not be UTF-8.
impl Stored for PathBuf {
    fn put(&self, out: &mut Out) -> Put {
        out.bytes(self.as_os_str().as_bytes())?.ok()
    }

    fn get(input: &mut In) -> Got<Self> {
        Ok(OsStr::from_bytes(input.cbor.bytes()?).into())
    }
}

impl<T: Stored> Stored for Option<T> {
    fn put(&self, out: &mut Out) -> Put {
        match self {
            Some(value) => value.put(out),
            None => out.null()?.ok(),
        }
    }

    fn get(input: &mut In) -> Got<Self> {
        match input.cbor.datatype()? {
            Type::Null => input.cbor.null().map(|()| None),
            _ => T::get(input).map(Some),
        }
    }

    fn absent() -> Got<Self> {
        Ok(None)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn put(&self, out: &mut Out) -> Put {
        put_pair(&self.0, &self.1, out)
    }

    fn get(input: &mut In) -> Got<Self> {
        let mut fields = Fields::of(input)?;
        let pair = (fields.take()?, fields.take()?);
        fields.finish(pair)
    }
}

fn put_pair(first: &impl Stored, second: &impl Stored, out: &mut Out) -> Put {
    first.put(out.array(2)?)?;
    second.put(out)
}

impl<T: Stored> Stored for Vec<T> {
    fn put(&self, out: &mut Out) -> Put {
        out.array(self.len() as u64)?;
        self.iter().try_for_each(|item| item.put(out))
    }

    fn get(input: &mut In) -> Got<Self> {
        /// A stated length is trusted no further than this.
        const MOST_RESERVED: u64 = 1 << 16;
        let length = Fields::of(input)?.left;
        let mut items = Vec::with_capacity(length.min(MOST_RESERVED) as usize);
        for _ in 0..length {
            items.push(T::get(input)?);
        }
        Ok(items)
    }

    fn absent() -> Got<Self> {
        Ok(Vec::new())
    }
}

impl<T: Stored + Hash + Eq, S: BuildHasher + Default> Stored for IndexSet<T, S> {
    fn put(&self, out: &mut Out) -> Put {
        out.array(self.len() as u64)?;
        self.iter().try_for_each(|item| item.put(out))
    }

    fn get(input: &mut In) -> Got<Self> {
        Ok(Vec::<T>::get(input)?.into_iter().collect())
    }
}

impl<K: Stored + Ord, V: Stored> Stored for BTreeMap<K, V> {
    fn put(&self, out: &mut Out) -> Put {
        out.array(self.len() as u64)?;
        self.iter()
            .try_for_each(|(key, value)| put_pair(key, value, out))
    }

    fn get(input: &mut In) -> Got<Self> {
        Ok(Vec::<(K, V)>::get(input)?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct Earlier {
        path: PathBuf,
    }

    #[derive(Debug, PartialEq)]
    struct Later {
        path: PathBuf,
        nodes: Vec<NodeId>,
    }

    record! { Earlier { path } Later { path, nodes } }

    fn path() -> PathBuf {
        OsStr::from_bytes(b"/not-utf8-\xff").into()
    }

    #[test]
    fn a_record_can_gain_fields() {
        let earlier = vec![Earlier { path: path() }, Earlier { path: path() }];
        let later = |nodes: &[NodeId]| {
            Vec::from([(); 2].map(|()| Later {
                path: path(),
                nodes: nodes.to_vec(),
            }))
        };
        assert_eq!(
            decode::<Vec<Later>>(&encode(&earlier)).unwrap().0,
            later(&[])
        );
        assert_eq!(
            decode::<Vec<Earlier>>(&encode(&later(&[NodeId(3)])))
                .unwrap()
                .0,
            earlier
        );
    }

    #[test]
    fn an_id_past_its_table_is_refused() {
        let (_, needed) = decode::<Vec<NodeId>>(&encode(&vec![NodeId(7), NodeId(2)])).unwrap();
        let with_nodes = |nodes| Sizes {
            nodes,
            ..Sizes::default()
        };
        assert!(with_nodes(8).must_hold(&needed).is_ok());
        assert!(with_nodes(7).must_hold(&needed).is_err());
    }
}
