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

/// Gives up what follows a comma, and then its end.
pub fn detail(text: &str, width: usize) -> String {
    let first = text.split(", ").next().filter(|_| width_of(text) > width);
    prose(first.unwrap_or(text), width)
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
