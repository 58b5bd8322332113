//! `${VAR}` and `${VAR:-default}` in agents' config files.

/// Expands each variable in `text`, once: what a variable holds is never expanded again.
///
/// As in a shell, an empty variable takes the default. The error is the name of one that is unset and has none.
pub(crate) fn expand<'v>(
    text: &str,
    lookup: impl Fn(&str) -> Option<&'v str>,
) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inner, after)) = after.split_once('}')
    {
        expanded.push_str(before);
        expanded.push_str(match inner.split_once(":-") {
            Some((name, default)) => {
                lookup(name).filter(|value| !value.is_empty()).unwrap_or(default)
            }
            None => lookup(inner).ok_or(inner)?,
        });
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_once() {
        let expand = |text| expand(text, |name| (name == "KEY").then_some("k-${X}"));
        assert_eq!(
            expand("Bearer ${KEY}, ${TEAM:-a:-b}, $5 ${"),
            Ok("Bearer k-${X}, a:-b, $5 ${".into())
        );
        assert_eq!(expand("${KEY}${X}"), Err("X".into()));
    }
}
