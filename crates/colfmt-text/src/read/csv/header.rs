//! The names of a file's columns.

use std::collections::{HashMap, HashSet};

use colfmt_common::{Hint, Result};

use super::chunk::Chunk;
use super::layout::CsvLayout;
use super::record::Tokenizer;
use crate::read::datetime::ParsedDateTime;
use crate::read::number::Number;
use crate::read::place::{Notes, Place, shown};
use crate::read::window::Window;

pub struct Header {
    /// Distinct, and none of them empty.
    pub names: Vec<String>,
    /// The record as it stands in the file, if there is one.
    pub text: Option<String>,
    /// The columns from this one on have no name, and may be only separators at the ends of rows.
    pub named: usize,
    pub is_all_quoted: bool,
    /// For a column whose name is not the file's, a note that says so.
    pub renamings: Vec<Option<String>>,
}

impl Header {
    pub fn absent(width: usize) -> Self {
        let names = (0..width).map(by_position).collect();
        Self { names, text: None, named: width, is_all_quoted: true, renamings: vec![None; width] }
    }

    pub fn read(window: &mut Window, layout: CsvLayout, notes: &mut Notes) -> Result<Self> {
        let mut header = Self::absent(layout.width);
        let mut tokenizer = Tokenizer::new(layout.dialect);
        let mut chunk = Chunk::new(layout.width);
        let found = window.next(|text, is_all| tokenizer.scan(text, is_all, &mut chunk))?;
        let Some((line, text, record)) = found else { return Ok(header) };
        chunk.keep(line, record);
        chunk.finish(String::new());
        header.text = Some(text.trim_end().to_owned());
        header.named = record.text_reach;
        header.is_all_quoted = record.quoted_fields >= record.reach;
        let cells = (0..layout.width).flat_map(|index| chunk.column(index));
        let written: Vec<_> =
            cells.map(|(name, is_quoted)| if is_quoted { name } else { name.trim() }).collect();
        let is_value = |name: &&&str| {
            Number::parse(name).is_some() || ParsedDateTime::parse(name, &[]).is_some()
        };
        if let Some(value) = written.iter().find(is_value) {
            let message =
                format!("this is taken as the header, though it has the value {}", shown(value));
            let advice = "if it is not, pass";
            let hints = [Hint::new(advice, "header").value(false), Hint::new(advice, "skip_lines")];
            notes.add(Place { file: &window.file, line: layout.line }, message, hints);
        }
        header.name_distinctly(&written);
        Ok(header)
    }

    fn name_distinctly(&mut self, written: &[&str]) {
        let mut taken: HashSet<String> = written.iter().map(|&name| name.to_owned()).collect();
        let mut uses = HashMap::new();
        for (index, &name) in written.iter().enumerate() {
            let stem = if name.is_empty() { by_position(index) } else { name.to_owned() };
            let count: &mut usize = uses.entry((name, stem.clone())).or_default();
            self.names[index] = loop {
                *count += 1;
                let candidate = if *count == 1 { stem.clone() } else { format!("{stem}_{count}") };
                if candidate == name || taken.insert(candidate.clone()) {
                    break candidate;
                }
            };
            if self.names[index] != name {
                let fault = if name.is_empty() { "has no name" } else { "repeats a name" };
                let note = format!("field {} {fault}, so it is {}", index + 1, self.names[index]);
                self.renamings[index] = Some(note);
            }
        }
    }
}

fn by_position(index: usize) -> String {
    format!("column_{}", index + 1)
}
