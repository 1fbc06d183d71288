//! A function's machine code, with time beside each instruction and its loops marked.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use hpprof_model::{Code, CodeId, FunctionId, NodeId, Place, SourceLine};
use hpprof_symbols::code::{Flow, Instruction, LoopForest};

use crate::output::numbers::percent;
use crate::output::{Answer, Cell, Columns, Tone};
use crate::views::tally::Tally;

const CONTEXT: usize = 4;

#[derive(Clone, Copy, Default)]
struct Sampled {
    own: u64,
    total: u64,
    line: Option<SourceLine>,
    /// The largest callee, with its value.
    callee: Option<(u64, FunctionId)>,
}

struct Listed {
    address: u64,
    loop_depth: usize,
    text: String,
    sampled: Sampled,
}

pub fn write(
    tally: &Tally,
    functions: &[FunctionId],
    skips: bool,
    answer: &mut Answer,
) -> Result<()> {
    let job = tally.job;
    let sampled = sampled_addresses(tally, functions);
    let module = job.symbols[functions[0]].module;
    ensure!(
        module.is_none_or(|it| job.symbols[it].key.kind != hpprof_model::ModuleKind::Generated),
        "{} has no binary, and the profile keeps only its name; --view top-down shows what it calls",
        tally.label(functions[0])
    );
    ensure!(
        !sampled.is_empty(),
        "the code of {} is not at hand; give its binary's directory with --search-path",
        tally.label(functions[0])
    );
    let rows: Vec<Listed> = sampled
        .iter()
        .flat_map(|(code, sampled)| list(tally, &job.symbols[*code], sampled))
        .collect();
    let rows = if skips {
        super::without_cold(rows, CONTEXT, |row| row.sampled.total > 0)
    } else {
        rows.into_iter().map(Some).collect()
    };

    let amount = |value: u64| Cell::Amount(value as f64, job.measure.unit);
    let share = |value: u64| Cell::Percent(percent(value as f64, tally.whole()));
    let sampled = |row: &Option<Listed>| row.as_ref().map(|row| row.sampled).unwrap_or_default();
    let hot = |row: &Option<Listed>| Some(sampled(row).total).filter(|&value| value > 0);
    let table = Columns::of(&rows)
        .data("address", |row| {
            row.as_ref().map(|row| Cell::Id(row.address))
        })
        .data("instruction", |row| {
            row.as_ref().map(|row| row.text.as_str())
        })
        .data("loop_depth", |row| {
            row.as_ref().map(|row| Cell::Id(row.loop_depth as u64))
        })
        .data("file", |row| {
            sampled(row)
                .line
                .map(|line| job.symbols[line.file].path.as_str())
        })
        .data("line", |row| {
            sampled(row).line.map(|line| Cell::Id(line.line.into()))
        })
        .data("self", |row| amount(sampled(row).own))
        .data("self_percent", |row| share(sampled(row).own))
        .data("total", |row| amount(sampled(row).total))
        .data("total_percent", |row| share(sampled(row).total))
        .text("Total", |row| hot(row).map(amount))
        .text("%", |row| hot(row).map(share))
        .text("Address", |row| {
            row.as_ref().map(|row| format!("{:#x}", row.address))
        })
        .text("Instruction", |row| {
            row.as_ref().map_or("⋮".to_owned(), |row| {
                format!("{}{}", "│ ".repeat(row.loop_depth), row.text)
            })
        })
        .prose()
        .text("Line", |row| {
            sampled(row).line.map(|line| job.symbols.line_label(line))
        })
        .minor();
    answer.gap();
    answer.rows(table.finish());
    answer.say(
        Tone::Hint,
        "Each │ is a loop. A slow instruction's time often shows on the one after it.",
    );
    Ok(())
}

fn sampled_addresses(
    tally: &Tally,
    functions: &[FunctionId],
) -> BTreeMap<CodeId, BTreeMap<u64, Sampled>> {
    let job = tally.job;
    let own = job.values();
    let inclusive = job.tree.inclusive(own.clone());
    let place = |node: NodeId| {
        let site = job.site(node);
        let Place::Code { address, .. } = site.place else {
            return None;
        };
        let frame = site
            .frames
            .iter()
            .find(|frame| functions.contains(&frame.function))?;
        Some((site.code?, address, frame.line))
    };
    let mut found: BTreeMap<CodeId, BTreeMap<u64, Sampled>> = BTreeMap::new();
    for (id, node) in job.tree.iter().filter(|(id, _)| inclusive[id.index()] > 0) {
        if let Some((code, address, line)) = place(id) {
            let sampled = found.entry(code).or_default().entry(address).or_default();
            let is_recursive = job
                .tree
                .path_to_root(node.parent)
                .any(|outer| job.tree[outer].site == node.site);
            sampled.own += own[id.index()];
            sampled.total += if is_recursive {
                0
            } else {
                inclusive[id.index()]
            };
            sampled.line = line;
        }
        if let Some((code, address, _)) = place(node.parent) {
            let sampled = found.entry(code).or_default().entry(address).or_default();
            sampled.callee = sampled.callee.max(Some((
                inclusive[id.index()],
                job.site(id).outermost().function,
            )));
        }
    }
    found
}

fn list(tally: &Tally, code: &Code, sampled: &BTreeMap<u64, Sampled>) -> Vec<Listed> {
    let instructions = hpprof_symbols::code::decode(code.architecture, code.address, &code.bytes);
    let loops = LoopForest::find(&instructions);
    let listed = instructions.iter().enumerate().map(|(index, instruction)| {
        let inside = sampled.range(
            instruction.address
                ..instruction
                    .address
                    .saturating_add(instruction.length.into()),
        );
        let sampled = inside.fold(Sampled::default(), |sum, (_, part)| Sampled {
            own: sum.own + part.own,
            total: sum.total + part.total,
            line: sum.line.or(part.line),
            callee: sum.callee.max(part.callee),
        });
        let callee = sampled
            .callee
            .map(|(_, function)| format!(" <{}>", tally.label(function)))
            .unwrap_or_default();
        Listed {
            address: instruction.address,
            loop_depth: loops.around(index).len(),
            text: disassemble(code, instruction) + &callee,
            sampled,
        }
    });
    listed.collect()
}

/// With the target of a jump or call as an address, where the decoder gives a distance.
fn disassemble(code: &Code, instruction: &Instruction) -> String {
    let bytes = &code.bytes[(instruction.address - code.address) as usize..];
    let text = hpprof_symbols::code::disassemble(code.architecture, bytes)
        .unwrap_or_else(|| "(not decoded)".to_owned());
    match (instruction.flow, text.rsplit_once(' ')) {
        (Flow::Call(target) | Flow::Jump(target) | Flow::Branch(target), Some((before, _))) => {
            format!("{before} {target:#x}")
        }
        _ => text,
    }
}
