//! A profile in the files that Amazon's own tools write.
//!
//! Not `aws-config`, which brings much of Amazon's SDK with it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use leister_core::Error;
use leister_core::remote::config_error;

pub(crate) struct Profile {
    /// Unless it is the default one.
    name: Option<String>,
    values: BTreeMap<String, String>,
}

impl Profile {
    pub fn read(variables: &BTreeMap<String, String>) -> Result<Self, Error> {
        let mut profile = Self { name: variables.get("AWS_PROFILE").cloned(), values: BTreeMap::new() };
        for (variable, file) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let named = variables.get(variable).map(PathBuf::from);
            let is_named = named.is_some();
            let Some(path) = named.or_else(|| Some(std::env::home_dir()?.join(".aws").join(file))) else {
                continue;
            };
            match std::fs::read(&path) {
                Ok(text) => profile.add(&String::from_utf8_lossy(&text)),
                Err(cause) if is_named && cause.kind() != ErrorKind::NotFound => {
                    return Err(config_error(format_args!("cannot read {}: {cause}", path.display())));
                }
                // A service is often kept out of its home.
                Err(_) => {}
            }
        }
        Ok(profile)
    }

    fn add(&mut self, text: &str) {
        let wanted = self.name.as_deref().unwrap_or("default");
        let mut is_inside = false;
        // The lines that are indented below a name with no value belong to that name.
        let mut is_nested = false;
        for line in text.trim_start_matches('\u{feff}').lines() {
            if let Some((section, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                let section = section.trim();
                is_inside = section.strip_prefix("profile ").unwrap_or(section).trim() == wanted;
                is_nested = false;
            } else if let Some((name, value)) = line.split_once('=')
                && is_inside
                && !(is_nested && line.starts_with([' ', '\t']))
            {
                is_nested = value.trim().is_empty();
                if !is_nested {
                    self.values.insert(name.trim().to_ascii_lowercase(), value.trim().to_owned());
                }
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// A profile that was asked for by name must not give way to the machine's own role.
    pub fn check_keys(&self) -> Result<(), Error> {
        match &self.name {
            Some(name) if self.get("aws_access_key_id").is_none() || self.get("role_arn").is_some() => {
                Err(config_error(format_args!(
                    "the AWS profile `{name}` is missing, or holds no keys of its own; for a role or single sign-on, \
                     set the variables that `aws configure export-credentials --format env` prints"
                )))
            }
            _ => Ok(()),
        }
    }
}
