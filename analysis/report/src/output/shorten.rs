//! Making words fit a column while losing the least.

use console::{measure_text_width as width_of, truncate_str};

const ABBREVIATIONS: [(&str, &str); 3] = [
    (" [OpenMP region at line ", " [omp:"),
    (" [inlined]", " [inl]"),
    ("<...>", "<>"),
];

/// Gives up the long form of its marks, then its outer namespaces, and at last its middle.
pub fn name(name: &str, width: usize) -> String {
    if width_of(name) <= width {
        return name.to_owned();
    }
    let name = ABBREVIATIONS
        .iter()
        .fold(name.to_owned(), |name, (long, short)| {
            name.replace(long, short)
        });
    if width_of(&name) <= width {
        return name;
    }
    if let Some((_, hint)) = name
        .split_once(" (via ")
        .filter(|(start, _)| start.contains("+0x"))
    {
        return prose(&format!("…(via {hint}"), width);
    }
    let scopes = name[..name.find(['<', '(']).unwrap_or(name.len())].match_indices("::");
    let mut tails = scopes.map(|(start, mark)| &name[start + mark.len()..]);
    // A method's name alone says too little.
    if let Some(tail) = tails
        .find(|tail| width_of(tail) < width)
        .filter(|tail| tail.contains("::") || 2 * width_of(tail) > width)
    {
        return format!("…{tail}");
    }
    let head = truncate_str(&name, if name.contains("::") { 0 } else { width / 2 }, "");
    let backwards: String = name.chars().rev().collect();
    let tail = truncate_str(&backwards, width.saturating_sub(width_of(&head) + 1), "");
    format!("{head}…{}", tail.chars().rev().collect::<String>())
}

/// Gives up what follows a comma, and then its end, but not a line number: a part of one is false.
/// A qualified name is shortened as names are.
pub fn detail(text: &str, width: usize) -> String {
    if text.contains("::") {
        return name(text, width);
    }
    let first = text.split(", ").next().filter(|_| width_of(text) > width);
    let text = first.unwrap_or(text);
    match text.rsplit_once(':') {
        Some((file, line)) if line.parse::<u32>().is_ok() && line.len() + 1 < width => {
            format!("{}:{line}", prose(file, width - line.len() - 1))
        }
        _ => prose(text, width),
    }
}

pub fn prose(text: &str, width: usize) -> String {
    if width_of(text) <= width {
        text.to_owned()
    } else {
        truncate_str(text, width, "…").into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_number_is_never_cut() {
        assert_eq!(detail("stl_algo.h:4820, app", 15), "stl_algo.h:4820");
        assert_eq!(detail("stl_algo.h:4820, app", 14), "stl_algo…:4820");
        assert_eq!(detail("liblammps.so.0", 10), "liblammps…");
    }

    #[test]
    fn a_name_is_not_cut_at_a_comma() {
        assert_eq!(
            detail("sim::Grid<int, 2>::order", 20),
            "…Grid<int, 2>::order"
        );
    }

    #[test]
    fn a_name_keeps_its_most_telling_part() {
        for (long, width, short) in [
            (
                "LAMMPS_NS::CommBrick::reverse_comm",
                30,
                "…CommBrick::reverse_comm",
            ),
            (
                "LAMMPS_NS::NPairHalfBinAtomonly::build",
                20,
                "…fBinAtomonly::build",
            ),
            (
                "grid::sweep [OpenMP region at line 8]",
                20,
                "grid::sweep [omp:8]",
            ),
            ("compute_forces_between_cells", 15, "compute…n_cells"),
        ] {
            assert_eq!(name(long, width), short);
        }
    }
}
