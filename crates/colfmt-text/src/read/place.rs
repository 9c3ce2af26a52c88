//! Where in the text something was found, for errors and for notes.

use std::fmt::{self, Display};

use colfmt_common::names::shortened;
use colfmt_common::{Error, Hint, Note};

/// More notes than these would hide the rows on a screen.
const MAX_NOTES: usize = 20;
const SHOWN_CHARACTERS: usize = 40;

/// A line of a file, counted from 1.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub file: &'a str,
    pub line: u64,
}

impl Place<'_> {
    pub fn error(self, message: impl Display) -> Error {
        Error::invalid(message).with_file(self)
    }
}

impl Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

/// What the user should know about how the text was read.
#[derive(Default)]
pub struct Notes {
    notes: Vec<Note>,
    left_out: usize,
}

impl Notes {
    pub fn add(
        &mut self,
        place: impl Display,
        message: impl Display,
        hints: impl IntoIterator<Item = Hint>,
    ) {
        if self.notes.len() < MAX_NOTES {
            self.notes.push(Note::new(format_args!("{place}: {message}"), hints));
        } else {
            self.left_out += 1;
        }
    }

    pub fn finish(mut self) -> Vec<Note> {
        if self.left_out > 0 {
            self.notes.push(Note::new(format_args!("and {} more", self.left_out), []));
        }
        self.notes
    }
}

/// The start of a value, in quotes.
pub fn shown(text: &str) -> String {
    format!("{:?}", shortened(text, SHOWN_CHARACTERS))
}
