//! A command line that has passed every check which needs no file to be written.

use std::os::unix::ffi::OsStrExt;

use hprun_profile::Rank;
use hprun_settings::{Selection, is_launcher_command};

use crate::events::{self, Resolved};
use crate::folder::Destination;
use crate::membership::Membership;
use crate::message::{Refusal, quoted};
use crate::options::{Options, Storage};
use crate::program::Program;
use crate::variables::Variables;

pub struct Request<'a> {
    pub options: &'a Options,
    pub variables: &'a Variables,
    pub place: Membership,
    pub events: Resolved,
    pub program: Program,
    pub destination: Destination,
    pub selection: Selection<'a>,
    pub storage: Storage,
    /// The program is sampled from outside.
    pub is_watched: bool,
}

impl<'a> Request<'a> {
    pub fn check(
        options: &'a Options,
        variables: &'a Variables,
        place: &Membership,
    ) -> Result<Self, Refusal> {
        let Some(name) = options.command.first() else {
            let usage =
                "no program to run; write hprun [OPTIONS] COMMAND [ARG]..., or see hprun --help";
            return Err(usage.to_owned().into());
        };
        let events = events::resolve(&options.events, options.count.as_deref());
        let events = events.map_err(|error| error.to_string())?;
        let storage = options.storage()?;
        let name = options
            .program
            .as_ref()
            .map_or(&**name, |it| it.as_os_str());
        let program = Program::find(name, variables.get("PATH"))?;
        let place = match program.is_launcher() && !place.has_peers() {
            true => Membership::default(),
            false => place.clone(),
        };
        let output = options.output.as_deref().filter(|_| !options.env);
        let mut request = Self {
            destination: Destination::new(output, program.name(), &place, variables)?
                .under(options.output.as_deref().filter(|_| options.env)),
            selection: Selection {
                ranked_only: program.is_launcher(),
                ..options.selection()
            },
            options,
            variables,
            place,
            events,
            program,
            storage,
            is_watched: false,
        };
        request.is_watched = crate::watcher::is_wanted(&request);
        if request.is_watched {
            request.events.keep_rates();
        }
        Ok(request)
    }

    /// The program's rank. A launcher has none, even if another launcher started it.
    pub fn rank(&self) -> Option<Rank> {
        self.place.rank.filter(|_| !self.program.is_launcher())
    }

    pub fn is_silent(&self) -> bool {
        self.options.env && !self.options.verbose
    }

    pub fn is_selected(&self) -> bool {
        self.selection.includes(self.rank())
    }

    /// Whether the runtime has work in this process, or in ranks that may yet come from it.
    pub fn needs_runtime(&self) -> bool {
        let Some(rank) = self.rank() else { return true };
        let forks_ranks = self
            .place
            .launcher
            .is_some_and(|launcher| launcher.forks_ranks);
        let is_held = self
            .options
            .hold()
            .is_some_and(|list| list.contains(rank.rank));
        self.is_selected() || is_held || forks_ranks
    }

    /// What is wrong with the choice of ranks. Only rank 0 tells, since perhaps none is measured.
    pub fn selection_warnings(&self) -> Vec<String> {
        let size = match (self.rank(), self.place.key) {
            (
                Some(Rank {
                    world: 0,
                    rank: 0,
                    size: Some(size),
                    ..
                }),
                _,
            ) => size,
            (None, None) if !self.program.is_launcher() => 1,
            _ => return Vec::new(),
        };
        let has = match size {
            _ if self.rank().is_none() => {
                "the program counts as rank 0, unless it starts ranks of its own".to_owned()
            }
            1 => "this job has only rank 0".to_owned(),
            _ => format!("this job has ranks 0-{}", size - 1),
        };
        let options = [
            ("--ranks ", self.selection.ranks),
            ("--debug=", self.options.hold()),
        ];
        let mut warnings = Vec::new();
        for (option, list) in options {
            let Some((list, beyond)) = list.and_then(|list| Some((list, list.first_beyond(size)?)))
            else {
                continue;
            };
            warnings.push(match (0..size).any(|rank| list.contains(rank)) {
                true => format!("{option}{list} names rank {beyond}, but {has}"),
                false => format!("{option}{list} matches no rank: {has}"),
            });
        }
        let is_narrowed = self.selection.fraction.is_some() || self.selection.local_ranks.is_some();
        if is_narrowed && !self.may_match_any_of(size) {
            warnings.push(format!("the choice of ranks matches no rank: {has}"));
        }
        warnings
    }

    fn may_match_any_of(&self, size: u32) -> bool {
        let lists = self.selection.local_ranks;
        let local_rank = (0..size).find(|rank| lists.is_none_or(|list| list.contains(*rank)));
        let rank = |rank| Rank {
            world: 0,
            rank,
            size: Some(size),
            local_rank,
        };
        local_rank.is_some() && (0..size).any(|number| self.selection.includes(Some(rank(number))))
    }

    /// What the job is told once.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.events.warnings.clone();
        if is_launcher_command(self.program.name().as_bytes()) {
            let launcher = quoted(self.program.name());
            warnings.push(format!(
                "in this order, ranks on other nodes may go unmeasured; put hprun after the \
                 launcher: {launcher} [ITS OPTIONS] hprun [OPTIONS] PROGRAM"
            ));
        }
        warnings
    }

    /// The sentence that says why the program itself cannot be measured.
    pub fn why_unmeasured(&self) -> Option<String> {
        let obstacle = self
            .program
            .obstacle
            .filter(|_| !self.is_watched)?
            .describe();
        Some(format!(
            "{} is not measured: {obstacle}",
            quoted(&self.program.path)
        ))
    }
}
