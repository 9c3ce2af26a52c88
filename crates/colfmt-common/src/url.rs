//! The text of URLs.
//!
//! The `url` crate does not serve here. It normalises `..`, `?` and `%` in an object's key, where
//! they are plain characters, and secrets must also be found in text that it refuses to parse.

use std::path::Path;

use percent_encoding::percent_decode_str;

const REMOTE_SCHEMES: [&str; 11] =
    ["s3", "s3a", "gs", "az", "abfs", "abfss", "hf", "http", "https", "grpc", "grpc+tls"];

/// The scheme of a URL and what follows `://`, or nothing for a path.
///
/// What is meant as a URL is never taken for a path, which would be written to and shown whole. So
/// the scheme of `s3:/name`, as Python's `Path` leaves it, is `s3:`, which no store has.
pub fn split_url(place: &Path) -> Option<(&str, &str)> {
    let text = place.to_str()?;
    let (scheme, rest) = text.split_once(":/")?;
    let name = scheme.trim_start().to_ascii_lowercase();
    match rest.strip_prefix('/') {
        Some(rest) => {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.:".contains(c);
            (!name.is_empty() && name.chars().all(is_allowed)).then_some((scheme, rest))
        }
        None => REMOTE_SCHEMES.contains(&&*name).then(|| (&text[..=scheme.len()], rest)),
    }
}

/// A URL of any scheme without its password, and without its query, which may be a signature.
/// Other text stays.
pub fn without_secrets(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once(":/") else { return text.to_owned() };
    let (slashes, rest) = rest.split_at(rest.len() - rest.trim_start_matches('/').len());
    let lower_case = scheme.to_ascii_lowercase();
    let is_web = lower_case.ends_with("http") || lower_case.ends_with("https");
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let is_port = |port: &str| is_web && port.bytes().all(|byte| byte.is_ascii_digit());
    let has_password = authority.rsplit_once(':').is_some_and(|(_, after)| !is_port(after));
    let at = match authority.rfind('@') {
        Some(at) if is_web => Some(at),
        // Secret keys are pasted as they are, with `/`, `?` or `@` in them.
        _ if has_password => rest.rfind('@'),
        // Azure's `container@account` holds no secret, nor does a path's `@`.
        at => at.filter(|_| {
            slashes == "/" && !lower_case.contains("abfs") && !lower_case.ends_with("az")
        }),
    };
    let rest = &rest[at.map_or(0, |at| at + 1)..];
    // In a bucket, a `?` is more often a glob's.
    let is_query = |query: &str| {
        is_web
            || query
                .split_once('=')
                .is_some_and(|(name, _)| !name.is_empty() && !name.contains(['/', '.']))
    };
    let rest =
        rest.split_once('?').filter(|(_, query)| is_query(query)).map_or(rest, |(path, _)| path);
    format!("{scheme}:/{slashes}{rest}")
}

/// A message without the secrets of the URLs in it.
pub fn without_any_secrets(message: &str) -> String {
    let mut shown = String::new();
    let mut rest = message;
    while let Some(start) = rest.find(":/") {
        let url = &rest[start..];
        let word_end =
            |from| url[from..].find(char::is_whitespace).map_or(url.len(), |end| from + end);
        // After `user:`, a password may have spaces, and goes on to the `@`.
        let authority = url[1..word_end(0)].trim_start_matches('/');
        let is_open = !authority.contains(['/', '@']) && authority.contains(':');
        let end = start + word_end(url.find('@').filter(|_| is_open).unwrap_or(0));
        shown.push_str(&without_secrets(&rest[..end]));
        rest = &rest[end..];
    }
    shown + rest
}

/// Undoes `%XX` escapes. A `%` that starts none stays, as does text that would not be UTF-8.
pub fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_shows_no_password_with_spaces() {
        let message = "'http://me:p w@host:1x/a' is not s3://b/c?sig=1 or file:///d@e";
        assert_eq!(
            without_any_secrets(message),
            "'http://host:1x/a' is not s3://b/c or file:///d@e"
        );
    }

    #[test]
    fn no_scheme_shows_a_password_or_a_signature() {
        for (url, shown) in [
            ("HTTP://me:pw@host:80/a@b?sig=1", "HTTP://host:80/a@b"),
            ("https://token@host/a", "https://host/a"),
            ("https://me:p/w?@host/a", "https://host/a"),
            ("s3://KEY:12/a@b+c@bucket/a", "s3://bucket/a"),
            ("git+ssh://me:pw@host/a", "git+ssh://host/a"),
            ("http:/me:pw@host/a", "http:/host/a"),
            ("jdbc:postgresql://host/a?password=pw", "jdbc:postgresql://host/a"),
            ("az://box/a.parquet?sv=1&sig=2", "az://box/a.parquet"),
        ] {
            assert_eq!(without_secrets(url), shown);
        }
        for kept in [
            "a:b@c?d=e",
            "file:///me@home/a",
            "logs:/a@b/c",
            "s3://b/a@1/part-?/k=v",
            "abfss://box@account.net/a",
            "http://host:80/a@b",
        ] {
            assert_eq!(without_secrets(kept), kept);
        }
    }
}
