//! In place of `analyzer.rs` where the tokenizers are not compiled in: no analyzer can be made.

use colfmt_common::{Error, Result};

use super::terms::Word;
use super::tokenizer::Tokenizer;

#[derive(Clone)]
pub(super) enum Analyzer {}

pub(super) type Normalizer = Analyzer;

impl Analyzer {
    pub fn new(_: &Tokenizer) -> Result<Self> {
        Err(Error::unsupported("full text needs the cargo feature `full-text` of colfmt"))
    }

    pub fn split(&mut self, _: &str, _: impl FnMut(Word, &mut Normalizer)) {
        match *self {}
    }

    pub fn with_term<T>(&mut self, _: &str, _: impl FnOnce(&str) -> T) -> Option<T> {
        match *self {}
    }
}
