//! Moves a stack's innermost frame back to the instruction that caused a counter's overflow.
//!
//! The CPU runs on for some instructions before the signal, and may enter or leave a function.

/// What became of the stack.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Correction {
    pub count: usize,
    pub is_guessed: bool,
}

/// `frames[..count]` is the stack at the signal, innermost first. `function_of` gives the start of
/// the function that holds an address.
pub(super) fn correct(
    frames: &mut [u64],
    mut count: usize,
    precise: u64,
    mut function_of: impl FnMut(u64) -> Option<u64>,
) -> Option<Correction> {
    let function = function_of(precise)?;
    let mut innermost = frames.iter().take(count.min(2));
    let place = innermost.position(|frame| function_of(*frame) == Some(function));
    match place {
        // The signal came in the same function, or in one that it had just called.
        Some(entered) => {
            frames.copy_within(entered..count, 0);
            count -= entered;
        }
        // The function has returned, most likely to the one that the signal came in.
        None if count < frames.len() => {
            frames.copy_within(..count, 1);
            count += 1;
        }
        None => return None,
    }
    frames[0] = precise;
    let is_guessed = place.is_none();
    Some(Correction { count, is_guessed })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leaf_becomes_the_precise_instruction() {
        let function_of = |address: u64| (address < 900).then_some(address / 100);
        for (precise, expected, is_guessed) in [
            (105, &[105, 210, 310][..], false),
            (205, &[205, 310], false),
            (405, &[405, 110, 210, 310], true),
        ] {
            let mut frames = [110, 210, 310, 0];
            let count = expected.len();
            let correction = correct(&mut frames, 3, precise, function_of);
            assert_eq!(correction, Some(Correction { count, is_guessed }));
            assert_eq!(&frames[..count], expected);
        }
        assert_eq!(correct(&mut [110, 0], 1, 950, function_of), None);
        assert_eq!(correct(&mut [110], 1, 405, function_of), None);
    }
}
