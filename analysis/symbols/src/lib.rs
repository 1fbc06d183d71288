//! From addresses to functions, inlined calls, lines and loops.
//!
//! Only the addresses asked for are looked up, each once. Modules are read in parallel, and so are
//! the functions of a large one.

mod callers;
mod calls;
pub mod code;
mod debuginfod;
mod declarations;
mod described;
mod dwarf;
mod elf;
mod extents;
mod generated;
mod jit_names;
mod module;
mod numbering;
mod python;
mod roles;
mod search;
mod source_loops;
mod source_paths;

use hpprof_model::{
    Module, ModuleId, ModuleKey, ModuleKind, Place, Progress, SearchPaths, Site, Symbols,
};
use itertools::Itertools;
use rayon::prelude::*;

pub use callers::learn_from_callers;
use described::DescribedModule;
pub use elf::ElfFile;
pub use generated::frames_in_map;
use numbering::Numbering;

/// Symbolises `places`, whose module ids index `modules`. Site `i` of the result is `places[i]`.
pub fn resolve(
    modules: &[ModuleKey],
    places: &[Place],
    search: &SearchPaths,
    progress: Progress,
) -> Symbols {
    let mut addresses = vec![Vec::new(); modules.len()];
    for place in places {
        if let Place::Code { module, address } = place {
            addresses[module.index()].push(*address);
        }
    }
    for addresses in &mut addresses {
        addresses.sort_unstable();
        addresses.dedup();
    }

    let progress = progress("Reading symbols", modules.len());
    let described: Vec<DescribedModule> = (modules, &addresses)
        .into_par_iter()
        .with_max_len(1)
        .map(|(key, addresses)| {
            let described = match key.kind {
                ModuleKind::Generated => generated::describe(key, addresses, search),
                ModuleKind::Elf | ModuleKind::Runtime => module::describe(key, addresses, search),
            };
            progress();
            described
        })
        .collect();

    let found = modules
        .iter()
        .zip(&described)
        .map(|(key, described)| Module {
            key: key.clone(),
            found: described.found,
            obstacle: described.obstacle.clone(),
        });
    let mut numbering = Numbering::new(found.collect());
    let mut sites = vec![Vec::new(); modules.len()];
    for (index, described) in described
        .into_iter()
        .enumerate()
        .sorted_by_key(|(index, _)| modules[*index].kind == ModuleKind::Runtime)
    {
        sites[index] =
            numbering.add_module(ModuleId::new(index), &addresses[index], described.runs);
    }
    for place in places {
        let site = match place {
            Place::Code { module, address } => {
                let position = addresses[module.index()].partition_point(|other| other < address);
                sites[module.index()][position].clone()
            }
            Place::Marker(marker) => Site::new(*place, vec![numbering.marker(marker.name())]),
        };
        numbering.symbols.sites.push(site);
    }
    numbering.follow_stubs();
    numbering.tell_namesakes_apart();
    numbering.symbols
}
