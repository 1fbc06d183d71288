//! Expands the variables in the argument of `-o`, as a shell would between double quotes.

use hprun_settings::Environment;

#[derive(Debug, PartialEq)]
pub struct Expanded {
    pub path: Vec<u8>,
    /// Where the first `$$` was. Ranks would disagree on the path from here on.
    pub first_pid: Option<usize>,
}

pub fn expand<'a>(text: &[u8], env: &impl Environment<'a>, pid: u32) -> Result<Expanded, String> {
    let mut path = Vec::new();
    let mut first_pid = None;
    let mut rest = text;
    if let [b'~', after @ ..] = rest
        && matches!(after, [] | [b'/', ..])
    {
        path.extend(env("HOME").ok_or_else(|| unset("HOME"))?);
        rest = after;
    }
    loop {
        rest = match rest {
            [] => return Ok(Expanded { path, first_pid }),
            [b'\\', b'$', after @ ..] => {
                path.push(b'$');
                after
            }
            [b'$', b'$', after @ ..] | [b'$', b'{', b'$', b'}', after @ ..] => {
                first_pid.get_or_insert(path.len());
                path.extend(pid.to_string().bytes());
                after
            }
            [b'$', b'{', after @ ..] => {
                let end = closing_brace(after).ok_or("a ${ has no closing }")?;
                let value = braced(&after[..end], env, pid)?;
                first_pid = first_pid.or(value.first_pid.map(|at| path.len() + at));
                path.extend(value.path);
                &after[end + 1..]
            }
            [b'$', b'(', ..] => return Err("hprun runs no $(command); let the shell do it".into()),
            [b'$', after @ ..] if !split_name(after).0.is_empty() => {
                let (name, after) = split_name(after);
                path.extend(env(name).ok_or_else(|| unset(name))?);
                after
            }
            [byte, after @ ..] => {
                path.push(*byte);
                after
            }
        };
    }
}

/// What stands between `${` and `}`.
fn braced<'a>(text: &[u8], env: &impl Environment<'a>, pid: u32) -> Result<Expanded, String> {
    let (name, operation) = split_name(text);
    let path = match (operation, env(name)) {
        _ if name.is_empty() => return Err("a variable's name must follow ${".into()),
        ([b':', b'-', default @ ..], None | Some([])) | ([b'-', default @ ..], None) => {
            return expand(default, env, pid);
        }
        ([], None) => return Err(unset(name)),
        ([] | [b':', b'-', ..] | [b'-', ..], Some(value)) => value.to_vec(),
        _ => return Err(format!("write ${{{name}}} or ${{{name}:-DEFAULT}}")),
    };
    let first_pid = None;
    Ok(Expanded { path, first_pid })
}

/// Gives up on braces that nest deeper than anyone would write, which bounds the recursion.
fn closing_brace(text: &[u8]) -> Option<usize> {
    let mut depth = 0;
    for (index, byte) in text.iter().enumerate() {
        match (byte, depth) {
            (b'}', 0) => return Some(index),
            (b'}', _) => depth -= 1,
            (b'{', 16) => break,
            (b'{', _) => depth += 1,
            _ => {}
        }
    }
    None
}

fn split_name(text: &[u8]) -> (&str, &[u8]) {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let (name, rest) = text.split_at(text.iter().take_while(in_name).count());
    (str::from_utf8(name).expect("it is ASCII"), rest)
}

fn unset(name: &str) -> String {
    format!("the variable {name} is not set; export it, or write ${{{name}:-DEFAULT}}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, String> {
        let env = |name: &str| match name {
            "JOB" => Some(&b"7$X"[..]),
            "HOME" => Some(&b"/home"[..]),
            "EMPTY" => Some(&b""[..]),
            _ => None,
        };
        expand(text.as_bytes(), &env, 42).map(|found| String::from_utf8(found.path).unwrap())
    }

    #[test]
    fn variables_expand_once_as_in_a_shell() {
        for (text, expected) in [
            ("run-$JOB.${JOB}x-$$", "run-7$X.7$Xx-42"),
            ("~/a~$EMPTY", "/home/a~"),
            ("${NO:-${EMPTY:-$$}}${EMPTY-b}${JOB:-c}", "427$X"),
            (r"\$JOB a$ $", "$JOB a$ $"),
        ] {
            assert_eq!(expanded(text).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_cannot_be_expanded_is_named() {
        for (text, expected) in [
            ("$JOB_x", "JOB_x is not set"),
            ("${NO}", "NO is not set"),
            ("${JOB", "no closing"),
            ("${}", "name must follow"),
            ("${JOB%.*}", "write ${JOB}"),
            ("$(date)", "no $(command)"),
        ] {
            assert!(expanded(text).unwrap_err().contains(expected), "{text}");
        }
    }
}
