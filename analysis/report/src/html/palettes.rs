//! The colours that stand for functions and for amounts.

use colorous::{Color, Gradient};
use serde::Serialize;

/// Odd, so that a diverging scale has a middle.
const STEPS: usize = 65;

type Rgb = [u8; 3];

#[derive(Serialize)]
pub struct Palettes {
    /// From nothing to the most.
    amount: Vec<Rgb>,
    /// From far below the mean to far above.
    difference: Vec<Rgb>,
    /// For the timeline's functions. Warm colours are kept for MPI, and purples for OpenMP.
    program: Vec<Rgb>,
    mpi: Vec<Rgb>,
    openmp: Vec<Rgb>,
}

pub fn all() -> Palettes {
    use colorous::{PAIRED, PURPLES, RED_BLUE, TABLEAU10, YELLOW_GREEN_BLUE, YELLOW_ORANGE_RED};
    let steps = |gradient: Gradient| {
        (0..STEPS).map(move |step| gradient.eval_rational(step, STEPS).as_array())
    };
    let shades = |gradient: Gradient, places: &[f64]| {
        let colours = places.iter().map(|&at| gradient.eval_continuous(at));
        colours.map(Color::into_array).collect()
    };
    let program = [0, 4, 3, 5, 8, 7].map(|index| TABLEAU10[index]);
    let program = program.into_iter().chain([PAIRED[0], PAIRED[2]]);
    Palettes {
        amount: steps(YELLOW_GREEN_BLUE).collect(),
        difference: steps(RED_BLUE).rev().collect(),
        program: program.map(Color::into_array).collect(),
        mpi: shades(YELLOW_ORANGE_RED, &[0.5, 0.78, 1.0, 0.63]),
        openmp: shades(PURPLES, &[0.6, 0.9]),
    }
}
