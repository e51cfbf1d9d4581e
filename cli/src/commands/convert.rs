use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use herd_records::{Format, Wanted, Writer, files, is_url, map_in_parallel, read_files};
use serde_json::json;

use super::Common;
use crate::{Usage, output};

#[derive(clap::Args)]
pub struct ConvertArgs {
    /// Files, folders, URLs, or - for standard input.
    #[arg(default_value = "-", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// moves, iccs, wxf, chinese, pgn or parquet.
    #[arg(long, value_name = "FORMAT", value_parser = target)]
    to: Target,
    /// `.gz` and `.zst` compress, and `.parquet` is a table with the moves in that notation [default: standard output].
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Target {
    Notation(Format),
    Parquet,
}

fn target(text: &str) -> Result<Target, String> {
    if text.eq_ignore_ascii_case("parquet") {
        return Ok(Target::Parquet);
    }
    text.parse().map(Target::Notation).map_err(|cause| format!("{cause}; parquet gives a table"))
}

pub fn refuse_to_replace_an_input(out: &Path, inputs: &[PathBuf]) -> Result<()> {
    let local: Vec<PathBuf> = inputs.iter().filter(|path| !is_url(path)).cloned().collect();
    if let Ok(target) = out.canonicalize()
        && files(&local)
            .any(|file| file.path.canonicalize().is_ok_and(|file| file == target && file.is_file()))
    {
        bail!(Usage(format!(
            "{} is also an input, and would lose its comments and any bad games",
            out.display()
        )));
    }
    Ok(())
}

/// Whatever cannot be read is reported, the rest is written, and the status says which it was.
pub fn convert(args: ConvertArgs, common: &Common) -> Result<ExitCode> {
    if common.json && args.out.is_none() {
        bail!(Usage("the games go to standard output: give --out to get a count there with --json".into()));
    }
    let out = args.out.unwrap_or_else(|| "-".into());
    refuse_to_replace_an_input(&out, &args.files)?;
    let mut writer = match args.to {
        Target::Notation(format) => Writer::create(&out, format)?,
        Target::Parquet => Writer::create_table(&out, Format::Pgn)?,
    };
    let (mut written, mut errors) = (0u64, 0u64);
    let speller = writer.speller();
    let wanted = Wanted { null_moves: true, ..common.wanted() };
    for game in
        map_in_parallel(read_files(files(&args.files), wanted), |record| speller.spell_unchecked(record))
    {
        let failure = match game {
            Ok(Ok(game)) => {
                writer.write_spelled(game)?;
                written += 1;
                continue;
            }
            Ok(Err(unwritable)) => format!("game {}: {unwritable}", written + errors + 1),
            Err(note) if note.is_note() => {
                output::note(format!("skipped {note}"));
                continue;
            }
            Err(unreadable) => unreadable.to_string(),
        };
        output::note(format!("error: {failure}"));
        errors += 1;
    }
    if written + errors == 0 {
        bail!("no file holds a game");
    }
    // With nothing to put there, a file that exists is left alone.
    if written > 0 {
        writer.finish()?;
    }
    if common.json {
        output::print(json!({ "games": written, "errors": errors }))?;
    }
    Ok(ExitCode::from(u8::from(errors > 0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_a_folder_of_inputs_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (inputs, out) = ([folder.path().to_owned()], folder.path().join("games.pgn"));
        assert!(refuse_to_replace_an_input(&out, &inputs).is_ok());
        std::fs::write(&out, "1. h2e2 {a comment} *").unwrap();
        assert!(refuse_to_replace_an_input(&out, &inputs).is_err());
    }
}
