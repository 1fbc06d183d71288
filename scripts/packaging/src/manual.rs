//! Man pages, made from a command line's definition.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, italic, roman};

use crate::VERSION;

/// The name and text of the command's page, and of each subcommand's.
pub fn pages(command: &Command) -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut command = command.clone().disable_help_subcommand(true);
    command.build();
    let subcommands = command.get_subcommands().filter(|it| !it.is_hide_set());
    subcommands.chain([&command]).map(page).collect()
}

fn page(command: &Command) -> io::Result<(String, Vec<u8>)> {
    // The generator would run the lines of an example together, under the heading EXTRA.
    let man = Man::new(command.clone().after_help(None::<&str>))
        .date(VERSION)
        .source("hprun")
        .manual("hprun manual");
    let mut text = Vec::new();
    man.render(&mut text)?;

    let mut end = Roff::new();
    if let Some(help) = command.get_after_help().map(ToString::to_string) {
        let (heading, lines) = help.split_once(":\n").unwrap_or(("Notes", &help));
        end.control("SH", [heading.to_uppercase().as_str()]);
        end.control("nf", []);
        for line in lines.lines() {
            end.text([roman(line.trim_start())]);
        }
        end.control("fi", []);
    }
    end.control("SH", ["SEE ALSO"]).text([
        bold("hprun"),
        roman("(1), "),
        bold("hpprof"),
        roman("(1), and the manual in "),
        italic("share/hprun/docs"),
        roman(" under the installation's prefix."),
    ]);
    end.to_writer(&mut text)?;
    Ok((man.get_filename(), text))
}
