//! Advice that names an option, which each client spells in its own way.
//!
//! ```text
//! Rust      to read it as a date, pass `date_format("%d/%m/%Y")`
//! Python    to read it as a date, pass date_format="%d/%m/%Y"
//! command   to read it as a date, pass --date-format %d/%m/%Y
//! ```

use std::fmt::{self, Display};

/// An option that would settle an error or a [`Note`]. It displays as a method of Rust.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hint {
    /// The words before the option, such as "to drop it, pass".
    pub advice: &'static str,
    /// The option's name, which is that of its method in Rust and its argument in Python.
    pub option: &'static str,
    /// The value to give it, if that is known.
    pub value: Option<String>,
}

impl Hint {
    /// Advice about an option, without a value.
    pub fn new(advice: &'static str, option: &'static str) -> Self {
        Self { advice, option, value: None }
    }

    /// Suggests a value.
    pub fn value(self, value: impl Display) -> Self {
        Self { value: Some(value.to_string()), ..self }
    }
}

impl Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let option = self.option;
        match self.value.as_deref() {
            None => write!(f, "`{option}`"),
            Some(value) if matches!(value, "true" | "false") || value.parse::<u64>().is_ok() => {
                write!(f, "`{option}({value})`")
            }
            Some(value) => write!(f, "`{option}({value:?})`"),
        }
    }
}

/// Something that did not stop the work, but that the user should know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// Where it was, and what.
    pub message: String,
    /// The options that would change it.
    pub hints: Vec<Hint>,
}

impl Note {
    /// A note with these hints, which may be none.
    pub fn new(message: impl Display, hints: impl IntoIterator<Item = Hint>) -> Self {
        Self { message: message.to_string(), hints: hints.into_iter().collect() }
    }

    /// The note on one line, with each hint's option as `spell` gives it.
    pub fn describe(&self, spell: fn(&Hint) -> String) -> String {
        self.message.clone() + &describe(&self.hints, spell)
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(Hint::to_string))
    }
}

/// What follows a message. Hints in a row that have the same advice are alternatives.
pub(crate) fn describe(hints: &[Hint], spell: fn(&Hint) -> String) -> String {
    let clause = |alternatives: &[Hint]| {
        let options: Vec<_> = alternatives.iter().map(spell).collect();
        format!("; {} {}", alternatives[0].advice, options.join(" or "))
    };
    hints.chunk_by(|a, b| a.advice == b.advice).map(clause).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn hints_are_spelled_by_the_client_and_outlast_arrow() {
        let error = Error::invalid("it is odd")
            .with_hint(Hint::new("pass", "encoding").value("gbk"))
            .with_hint(Hint::new("pass", "delimiter"))
            .with_hint(Hint::new("to drop it, pass", "ignore_lines").value(3));
        let error = Error::from(arrow_schema::ArrowError::from(error.with_file("a")));
        assert_eq!(
            error.to_string(),
            "a: it is odd; pass `encoding(\"gbk\")` or `delimiter`; to drop it, pass `ignore_lines(3)`"
        );
        assert_eq!(
            error.describe(|hint| hint.option.to_uppercase()),
            "a: it is odd; pass ENCODING or DELIMITER; to drop it, pass IGNORE_LINES"
        );
    }
}
