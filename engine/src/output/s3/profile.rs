//! The settings that Amazon's tools share: variables, and a profile in `~/.aws`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{env, fs, io};

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The profile that `AWS_PROFILE` names, from both of its files.
pub(super) struct Profile {
    pub(super) name: String,
    values: HashMap<String, String>,
}

impl Profile {
    pub(super) fn read() -> io::Result<Self> {
        let mut profile =
            Self { name: variable("AWS_PROFILE").unwrap_or_else(|| "default".to_owned()), values: HashMap::new() };
        for (setting, usual) in
            [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")]
        {
            let Some(path) = variable(setting).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(usual))) else {
                continue;
            };
            match fs::read_to_string(&path) {
                Ok(text) => profile.add(&text),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(io::Error::other(format!("cannot read {}: {error}", path.display()))),
            }
        }
        Ok(profile)
    }

    fn add(&mut self, file: &str) {
        let mut is_own = false;
        for line in file.trim_start_matches('\u{FEFF}').lines().map(str::trim) {
            if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                is_own = section.trim().trim_start_matches("profile ").trim() == self.name;
            } else if let Some((key, value)) = line.split_once('=').filter(|_| is_own) {
                // A comment after a value starts behind a space, since a secret may hold `#` or `;`.
                let comment = value.match_indices(['#', ';']).find(|&(at, _)| value[..at].ends_with([' ', '\t']));
                let value = comment.map_or(value, |(at, _)| &value[..at]);
                self.values.insert(key.trim().to_lowercase(), value.trim().to_owned());
            }
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).filter(|value| !value.is_empty()).cloned()
    }
}

#[test]
fn a_profile_is_found_as_people_save_it() {
    let mut profile = Profile { name: "ops".to_owned(), values: HashMap::new() };
    profile.add(
        "\u{FEFF}[profile ops] # ours\r\n\r\nRegion = eu-west-1 ; ie\r\n# region = x\r\n[default]\r\nregion=y\r\n",
    );
    profile.add("[ops]\naws_secret_access_key=a=#b  # rotated\n");
    assert_eq!([profile.get("region").unwrap(), profile.get("aws_secret_access_key").unwrap()], ["eu-west-1", "a=#b"]);
}
