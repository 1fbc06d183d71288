//! Lists of ranks as people type them: `0,5,8-11`, `0-1023:64`, `16-`.

use core::fmt;

/// A checked list of ranks. It keeps only its text, so a list of any size needs no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankList<'a>(&'a str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankListError<'a> {
    Empty,
    /// The text from the place where a number was expected.
    NotANumber(&'a str),
    TooLarge(&'a str),
    Backwards {
        first: u32,
        last: u32,
    },
    ZeroStride,
}

#[derive(Clone, Copy)]
struct Span {
    first: u32,
    last: u32,
    stride: u32,
}

impl<'a> RankList<'a> {
    pub const ALL: RankList<'static> = RankList("0-");

    /// Items are `N`, `FIRST-LAST` or `FIRST-`, the last two with an optional `:STRIDE`.
    /// Commas or white space separate them. `all` is every rank.
    pub fn parse(text: &'a str) -> Result<Self, RankListError<'a>> {
        let text = text.trim();
        let unbracketed = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        let text = unbracketed.unwrap_or(text);
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self::ALL);
        }
        let mut cursor = Cursor(text);
        cursor.span()?.ok_or(RankListError::Empty)?;
        while cursor.span()?.is_some() {}
        Ok(Self(text))
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.spans().any(|span| {
            (span.first..=span.last).contains(&rank)
                && (rank - span.first).is_multiple_of(span.stride)
        })
    }

    /// The lowest rank named outright that a job of `size` ranks does not have.
    pub fn first_beyond(&self, size: u32) -> Option<u32> {
        let firsts = self.spans().map(|span| span.first);
        firsts.filter(|first| *first >= size).min()
    }

    pub fn as_str(&self) -> &'a str {
        self.0
    }

    fn spans(&self) -> impl Iterator<Item = Span> {
        let mut cursor = Cursor(self.0);
        core::iter::from_fn(move || cursor.span().ok()?)
    }
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn span(&mut self) -> Result<Option<Span>, RankListError<'a>> {
        self.0 = self
            .0
            .trim_start_matches(|next: char| next == ',' || next.is_whitespace());
        if self.0.is_empty() {
            return Ok(None);
        }
        let first = self.number()?;
        let mut span = Span {
            first,
            last: first,
            stride: 1,
        };
        if self.skip('-') {
            let is_open = self.0.is_empty() || self.0.starts_with([',', ':']);
            span.last = if is_open { u32::MAX } else { self.number()? };
            if self.skip(':') {
                span.stride = self.number()?;
            }
        }
        match span {
            Span { first, last, .. } if last < first => {
                Err(RankListError::Backwards { first, last })
            }
            Span { stride: 0, .. } => Err(RankListError::ZeroStride),
            _ => Ok(Some(span)),
        }
    }

    fn number(&mut self) -> Result<u32, RankListError<'a>> {
        let length = self.0.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at(length);
        if digits.is_empty() {
            return Err(RankListError::NotANumber(rest));
        }
        self.0 = rest;
        digits.parse().map_err(|_| RankListError::TooLarge(digits))
    }

    fn skip(&mut self, mark: char) -> bool {
        let rest = self.0.trim_start().strip_prefix(mark);
        self.0 = rest.map_or(self.0, str::trim_start);
        rest.is_some()
    }
}

impl fmt::Display for RankList<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, span) in self.spans().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(out, "{separator}{}", span.first)?;
            match span.last {
                u32::MAX => out.write_str("-")?,
                last if last > span.first => write!(out, "-{last}")?,
                _ => continue,
            }
            if span.stride > 1 {
                write!(out, ":{}", span.stride)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for RankListError<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => write!(out, "the list names no rank"),
            Self::NotANumber("") => write!(out, "a number is missing at the end"),
            Self::NotANumber(rest) => write!(out, "expected a rank number at {rest:?}"),
            Self::TooLarge(digits) => write!(out, "{digits} is too large for a rank"),
            Self::Backwards { first, last } => {
                write!(out, "the range {first}-{last} runs backwards")
            }
            Self::ZeroStride => write!(out, "a stride must be at least 1"),
        }?;
        out.write_str("; write a list such as 0,5,8-11, or 0-63:8 for every eighth rank")
    }
}

impl core::error::Error for RankListError<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(list: RankList) -> Vec<u32> {
        (0..13).filter(|rank| list.contains(*rank)).collect()
    }

    #[test]
    fn lists_name_exactly_their_ranks() {
        let cases: &[(&str, &[u32])] = &[
            ("0,5,8-11", &[0, 5, 8, 9, 10, 11]),
            (" 0 , 5,\t8 - 9 ,\n", &[0, 5, 8, 9]),
            ("5 0 5", &[0, 5]),
            ("[1-9:4]", &[1, 5, 9]),
            ("11-,2", &[2, 11, 12]),
            ("0-:6", &[0, 6, 12]),
            ("3-3:2", &[3]),
            ("ALL", &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]),
        ];
        for (text, expected) in cases {
            let list = RankList::parse(text).unwrap();
            assert_eq!(members(list), *expected, "{text}");
            let tidy = list.to_string();
            assert_eq!(members(RankList::parse(&tidy).unwrap()), *expected);
        }
    }

    #[test]
    fn bad_lists_say_what_is_wrong() {
        use RankListError::*;
        for (text, expected) in [
            (" , ", Empty),
            ("-1", NotANumber("-1")),
            ("0,two", NotANumber("two")),
            ("1.5", NotANumber(".5")),
            ("0:8:2", NotANumber(":8:2")),
            ("1-2-3", NotANumber("-3")),
            ("0-8:", NotANumber("")),
            ("4294967296", TooLarge("4294967296")),
            ("5-2", Backwards { first: 5, last: 2 }),
            ("0-8:0", ZeroStride),
        ] {
            assert_eq!(RankList::parse(text), Err(expected), "{text}");
        }
    }
}
