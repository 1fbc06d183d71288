//! `hpprof report`, `annotate`, `diff` and `info`: on real programs, and on made-up profiles whose
//! every figure is known.

mod causes;
mod diagnosis;
mod figures;
mod formats;
mod function_names;
mod generated_code;
pub mod made_up;
mod named_frames;
mod programs;
mod scaling;
mod scripts;
mod symbols;
mod waiting;

use std::fs;

use serde_json::Value;

use crate::support::*;

/// The rows of a command's JSON.
#[derive(Debug)]
struct Rows(Vec<Value>);

impl Rows {
    #[track_caller]
    fn of(outcome: Outcome) -> Self {
        Self(json(outcome)["rows"].as_array().unwrap().clone())
    }

    #[track_caller]
    fn with(&self, key: &str, value: impl Into<Value>) -> &Value {
        let value = value.into();
        let found = self.0.iter().find(|row| row[key] == value);
        found.unwrap_or_else(|| {
            panic!(
                "no row has {key} {value}: {:#}",
                Value::from(self.0.clone())
            )
        })
    }

    #[track_caller]
    fn named(&self, name: &str) -> &Value {
        self.with("name", name)
    }

    fn names(&self) -> Vec<&str> {
        self.0
            .iter()
            .map(|row| row["name"].as_str().unwrap())
            .collect()
    }

    /// The rows of a tree from the top down to the first that passes the test.
    #[track_caller]
    fn path_to(&self, test: impl Fn(&Value) -> bool) -> Vec<&Value> {
        let mut path = Vec::new();
        for row in &self.0 {
            path.truncate(number(&row["depth"]) as usize);
            path.push(row);
            if test(row) {
                return path;
            }
        }
        panic!("no row passes the test: {:?}", self.names())
    }
}

#[track_caller]
fn json(outcome: Outcome) -> Value {
    serde_json::from_str(&outcome.success().stdout).unwrap()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!(
        (number(value) - expected).abs() <= tolerance,
        "{value} is not {expected} ± {tolerance}"
    );
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
}

/// Runs `hpprof` in the scratch folder, with arguments that spaces separate.
fn hpprof(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch
        .hpprof()
        .env_remove("COLUMNS")
        .args(arguments.split_whitespace())
        .run()
}

/// The number of the line of a test program that holds `mark`.
pub fn line_of(source: &str, mark: &str) -> usize {
    let text = fs::read_to_string(program_source(source)).unwrap();
    1 + text.lines().position(|line| line.contains(mark)).unwrap()
}

/// Measures a program into the folder `run` of a new scratch folder.
fn measure(program: impl AsRef<std::ffi::OsStr>) -> Scratch {
    let scratch = Scratch::new();
    measure_in(&scratch, program);
    scratch
}

fn measure_in(scratch: &Scratch, program: impl AsRef<std::ffi::OsStr>) {
    let mut hprun = scratch.hprun();
    hprun
        .env("OMP_WAIT_POLICY", "active")
        .env("KMP_BLOCKTIME", "infinite");
    hprun
        .args(["-e", "CPUTIME@f1000", "-o", "run"])
        .arg(program)
        .run()
        .success();
}
