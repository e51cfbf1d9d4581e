//! Which files of a repository or a bucket a path with wildcards stands for.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::RemoteError;

pub(crate) struct Pattern {
    pub text: String,
    matcher: GlobMatcher,
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

impl Pattern {
    pub fn new(text: &str) -> Result<Pattern, RemoteError> {
        let text = text.trim_matches('/');
        let glob = GlobBuilder::new(text).literal_separator(true).build();
        let glob = glob.map_err(|cause| RemoteError::Address(cause.to_string()))?;
        Ok(Pattern { text: text.to_owned(), matcher: glob.compile_matcher() })
    }

    /// Whether it may be the name of one file.
    pub fn is_literal(&self) -> bool {
        !self.text.is_empty() && !has_wildcard(&self.text)
    }

    /// The folder that holds every match: all that comes before the first part with a wildcard.
    pub fn folder(&self) -> String {
        self.text.split('/').take_while(|part| !has_wildcard(part)).collect::<Vec<_>>().join("/")
    }

    /// A folder that matches brings all its files. Hidden ones are left out, unless the pattern spells them.
    pub fn matches(&self, path: &str) -> bool {
        let is_hidden = |part: &str| part.starts_with('.') && !self.text.split('/').any(|own| own == part);
        Path::new(path).ancestors().any(|above| self.matcher.is_match(above))
            && !path.split('/').any(is_hidden)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_takes_files_and_whole_folders() {
        let paths =
            [".gitattributes", "a.csv", "data/month=01/0.parquet", "data/month=02/0.parquet", "data2/b.csv"];
        for (text, folder, expected) in [
            ("", "", &paths[1..]),
            ("*.csv", "", &paths[1..2]),
            ("data/", "data", &paths[2..4]),
            ("**/*.parquet", "", &paths[2..4]),
            ("data/month=0[2-7]", "data", &paths[3..4]),
            ("data/month={01,03}/*", "data", &paths[2..3]),
        ] {
            let pattern = Pattern::new(text).unwrap();
            assert_eq!(paths.into_iter().filter(|path| pattern.matches(path)).collect::<Vec<_>>(), expected);
            assert_eq!(pattern.folder(), folder);
        }
    }
}
