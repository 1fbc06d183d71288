//! The options that say how much of a view to show, and how.

use hpprof_model::Pattern;
use hpprof_report::views::options::{Sort, ViewOptions};

use crate::parsers::{Choices, one_of};

const ORDERS: Choices<Sort> = &[(Sort::Own, "self", ""), (Sort::Total, "total", "")];

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What to show")]
pub struct ViewArguments {
    /// Only functions that match: a part of a name, a wildcard or a regular expression
    #[arg(long, alias = "functions", value_name = "PATTERN")]
    function: Option<Pattern>,

    /// Only functions of the executables and libraries that match
    #[arg(long, alias = "modules", value_name = "PATTERN")]
    module: Option<Pattern>,

    /// At most so many levels of a tree; with --view mpi, 3 or more shows the callers of wrappers
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,

    /// Leave out rows below this share [default: 1 for a tree in text, otherwise 0]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    threshold: Option<f64>,

    /// At most so many entries of a list; 0 is all [default: 25 in text, otherwise all]
    #[arg(short = 'n', long, alias = "top", value_name = "N")]
    limit: Option<usize>,

    /// Order functions and lines by their own time, or by the total with what they call
    #[arg(long, value_name = "BY", ignore_case = true, default_value = "self", value_parser = one_of(ORDERS))]
    sort: Sort,

    /// Show a recursive function once on each path
    #[arg(long)]
    fold_recursion: bool,

    /// Show stacks as sampled, with the insides of MPI and OpenMP and what runs before main
    #[arg(long, aliases = ["mpi-internals", "no-fold"])]
    internals: bool,

    /// Keep C++ template arguments and parameters
    #[arg(long)]
    full_names: bool,

    /// Charge inlined code to the function that it was inlined into
    #[arg(long)]
    no_inline: bool,

    /// Leave loops out of the top-down view
    #[arg(long)]
    no_loops: bool,

    /// In a tree, keep calls from different lines apart
    #[arg(long)]
    call_lines: bool,
}

impl ViewArguments {
    pub fn get(&self, is_text: bool) -> ViewOptions {
        ViewOptions {
            function: self.function.clone(),
            module: self.module.clone(),
            depth: self.depth,
            threshold: self.threshold,
            limit: self.limit,
            sort: self.sort,
            fold_recursion: self.fold_recursion,
            internals: self.internals,
            full_names: self.full_names,
            no_inline: self.no_inline,
            no_loops: self.no_loops,
            call_lines: self.call_lines,
            is_text,
        }
    }
}

fn share(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or_else(|| "write a percentage from 0 to 100, such as 0.5".to_owned())
}
