//! The syntax of `-e`: a list of `NAME[:MODIFIERS][@RATE]`.

use super::rate::WrittenRate;

/// Far longer than any event, and short enough to compare with every known name at once.
const LONGEST_EVENT: usize = 256;
/// With its `*`, and any spaces before that.
const LONGEST_WEIGHT: usize = 8;

pub struct Request<'a> {
    pub name: &'a str,
    /// The most that `precise_ip` may be.
    pub precision: u8,
    pub rate: Option<WrittenRate>,
}

pub const MOST_PRECISE: u8 = 3;
pub const NO_KERNEL_MODE: &str = "a sample inside the kernel would interrupt the program's system \
    calls; leave out the modifier k, or use CPUTIME, which includes system time";

/// The events of one `-e`. Commas, semicolons and spaces separate them, but not between the slashes
/// of `cpu/event=1,umask=2/`, around an `@` or a `+`, or inside a number.
pub fn split(text: &str) -> Result<Vec<String>, String> {
    let mut words = vec![String::new()];
    let mut in_terms = false;
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let word = words.last_mut().expect("there is always a word");
        if character.is_whitespace() {
            while characters.next_if(|next| next.is_whitespace()).is_some() {}
        }
        let is_of_number = |next: &char| next.is_ascii_digit();
        let mut after_number = characters
            .clone()
            .take(LONGEST_WEIGHT)
            .skip_while(is_of_number);
        let starts_weight = after_number.find(|next| !next.is_whitespace()) == Some('*');
        let continues = in_terms
            || word.ends_with(['@', '+', '*'])
            || characters.peek().is_some_and(|next| match next {
                '0'..='9' => !starts_weight,
                _ => matches!(next, '@' | '+' | '*'),
            });
        match character {
            ',' | ';' if !continues => words.push(String::new()),
            _ if character.is_whitespace() && !continues => words.push(String::new()),
            _ if character.is_whitespace() && !word.ends_with(char::is_alphanumeric) => {}
            _ => word.push(character),
        }
        in_terms ^= character == '/';
    }
    words.retain(|word| !word.is_empty());
    if words.is_empty() {
        return Err("-e names no event; hprun -L lists them".to_owned());
    }
    if words.iter().any(|word| word.len() > LONGEST_EVENT) {
        return Err(format!("an event is at most {LONGEST_EVENT} characters"));
    }
    Ok(words)
}

impl<'a> Request<'a> {
    pub fn parse(word: &'a str) -> Result<Self, String> {
        let (name, rate) = match word.split_once('@') {
            Some((name, rate)) => (name.trim(), Some(WrittenRate::parse(rate)?)),
            None => (word, None),
        };
        let (name, modifiers) = split_modifiers(name);
        if modifiers.contains(['k', 'K']) {
            return Err(NO_KERNEL_MODE.to_owned());
        }
        let precision = match modifiers.matches('p').count() {
            0 => MOST_PRECISE,
            level => level.min(MOST_PRECISE.into()) as u8,
        };
        Ok(Self {
            name,
            precision,
            rate,
        })
    }
}

/// perf writes them after a colon, or straight after the last slash.
fn split_modifiers(text: &str) -> (&str, &str) {
    let name = text.trim_end_matches(['u', 'k', 'p', 'U', 'K', 'P']);
    let modifiers = &text[name.len()..];
    match name.strip_suffix(':') {
        Some(name) if !modifiers.is_empty() => (name, modifiers),
        _ if name.ends_with('/') => (name, modifiers),
        _ => (text, ""),
    }
}
