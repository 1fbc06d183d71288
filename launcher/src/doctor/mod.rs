//! `hprun --doctor`: checks this machine, then profiles a workload whose answer is known.

mod machine;
mod storage;
mod trial;
mod workload;

use std::fmt;
use std::path::Path;

pub use workload::run as run_workload;

use crate::libraries::Libraries;
use crate::membership::Membership;
use crate::message::shown;
use crate::variables::Variables;

/// What was found, in the order in which it is shown.
pub struct Diagnosis(Vec<Finding>);

struct Finding {
    subject: &'static str,
    fact: String,
    verdict: Verdict,
}

/// The two that are not `Good` carry their fix.
enum Verdict {
    Good,
    /// Profiling works, with less than its best.
    Limited(String),
    Broken(String),
}

/// `output` is the argument of `-o`.
pub fn examine(
    libraries: &Libraries,
    output: Option<&Path>,
    variables: &Variables,
    place: &Membership,
) -> Diagnosis {
    let mut findings = machine::check(libraries, variables, place);
    let (finding, scratch) = storage::check(output, variables, place);
    findings.push(finding);
    if let Some(scratch) = scratch {
        findings.extend(trial::check(scratch, variables));
    }
    Diagnosis(findings)
}

impl Finding {
    fn good(subject: &'static str, fact: impl Into<String>) -> Self {
        let (fact, verdict) = (fact.into(), Verdict::Good);
        Self {
            subject,
            fact,
            verdict,
        }
    }

    fn limited(subject: &'static str, fact: impl Into<String>, fix: impl Into<String>) -> Self {
        let verdict = Verdict::Limited(fix.into());
        Self {
            verdict,
            ..Self::good(subject, fact)
        }
    }

    fn broken(subject: &'static str, fact: impl Into<String>, fix: impl Into<String>) -> Self {
        let verdict = Verdict::Broken(fix.into());
        Self {
            verdict,
            ..Self::good(subject, fact)
        }
    }
}

impl Diagnosis {
    pub fn is_healthy(&self) -> bool {
        let is_broken = |finding: &Finding| matches!(finding.verdict, Verdict::Broken(_));
        !self.0.iter().any(is_broken)
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for Finding {
            subject,
            fact,
            verdict,
        } in &self.0
        {
            let (mark, fix) = match verdict {
                Verdict::Good => ("ok", None),
                Verdict::Limited(fix) => ("note", Some(fix)),
                Verdict::Broken(fix) => ("FAIL", Some(fix)),
            };
            writeln!(out, "{mark:<5} {subject:<20} {}", shown(fact))?;
            if let Some(fix) = fix {
                writeln!(out, "{:26} fix: {}", "", shown(fix))?;
            }
        }
        let host = shown(
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .as_ref(),
        );
        match self.is_healthy() {
            true => writeln!(out, "\nhprun works on {host}."),
            false => writeln!(
                out,
                "\nhprun does not work on {host} until what failed is fixed."
            ),
        }
    }
}
