//! Keeps a login file and its copy in a session's folder in step, so that a token which either side
//! refreshes reaches the other. A bound file would not do: agents replace it by renaming.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Home;
use crate::config::replace_file;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    pub real: PathBuf,
    pub home: PathBuf,
    /// The path of the copy within `home`.
    pub copy: PathBuf,
    /// A file out of the agent's reach. It holds what both last agreed on, and is their lock.
    pub agreed: PathBuf,
    /// A backup of the real login from before each refresh.
    pub previous: PathBuf,
    /// Whether a login that is made inside becomes the real one, if there is none.
    pub may_begin: bool,
}

impl Login {
    /// Makes a login that was saved inside after `since` the real one, since the operator has made it. Otherwise
    /// a first login stays inside, because the agent may have made it up.
    pub fn accept_if_saved(self, since: SystemTime) -> Result<()> {
        if Home::open(&self.home)?.modified(&self.copy) >= Some(since) {
            Self { may_begin: true, ..self }.reconcile()?;
        }
        Ok(())
    }

    /// Brings the real login and its copy into step, and says whether anything has changed.
    pub fn reconcile(&self) -> Result<bool> {
        let mut record = File::options()
            .create(true)
            .truncate(false)
            .read(true)
            .write(true)
            .mode(0o600)
            .open(&self.agreed)?;
        record.lock()?;
        let mut agreed = Vec::new();
        record.read_to_end(&mut agreed)?;
        let home = Home::open(&self.home)?;
        let real = read(&self.real)?;
        let copy = home.read(&self.copy);
        let is_newer =
            || home.modified(&self.copy) > self.real.metadata().and_then(|real| real.modified()).ok();
        let next = match copy.filter(|copy| *copy != agreed && *copy != real) {
            Some(copy)
                if !agreed.is_empty() && is_refresh(&real, &copy) && (real == agreed || is_newer()) =>
            {
                replace_file(&self.previous, &real)?;
                replace_file(&self.real, &copy)?;
                copy
            }
            Some(copy)
                if self.may_begin
                    && real.is_empty()
                    && agreed.is_empty()
                    && serde_json::from_slice::<Value>(&copy).is_ok() =>
            {
                replace_file(&self.real, &copy)?;
                copy
            }
            // A login of its own, or a file that is being written just now.
            Some(copy)
                if real == agreed && (real.is_empty() || serde_json::from_slice::<Value>(&copy).is_err()) =>
            {
                return Ok(false);
            }
            _ if real.is_empty() => {
                home.remove(&self.copy);
                real
            }
            _ if home.read(&self.copy).as_ref() == Some(&real) => real,
            _ if serde_json::from_slice::<Value>(&real).is_err() => return Ok(false),
            _ => {
                home.write(&self.copy, &real)?;
                real
            }
        };
        if next != agreed {
            record.set_len(0)?;
            record.rewind()?;
            record.write_all(&next)?;
        }
        Ok(next != agreed)
    }
}

/// Empty if there is none.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    std::fs::read(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) })
}

/// A refresh keeps every token, and changes no account and no API key. Anything else stays inside.
fn is_refresh(before: &[u8], after: &[u8]) -> bool {
    let parse = |bytes| serde_json::from_slice::<Value>(bytes).ok();
    parse(before).zip(parse(after)).is_some_and(|(before, after)| {
        let is_key = |name: &&String| name.to_uppercase().ends_with("KEY");
        let mut keys = [&before, &after]
            .into_iter()
            .flat_map(Value::as_object)
            .flat_map(|all| all.keys())
            .filter(is_key);
        keys.all(|name| before.get(name) == after.get(name)) && keeps("", &before, &after)
    })
}

fn keeps(name: &str, old: &Value, new: &Value) -> bool {
    match old {
        Value::Object(fields) => {
            (new.is_object() || !name.is_empty())
                && fields.iter().all(|(name, old)| keeps(&name.to_lowercase(), old, &new[name]))
        }
        // Gemini CLI lists the logins of its MCP servers.
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().enumerate().all(|(index, old)| keeps(name, old, &new[index]))
        }
        Value::String(_) if name.contains("account") => new == old,
        Value::String(token) if name.ends_with("token") && !token.is_empty() => {
            new.as_str().is_some_and(|new| !new.is_empty())
        }
        _ => true,
    }
}

#[test]
fn only_a_refresh_or_a_first_login_comes_out() {
    let scratch = tempfile::tempdir().unwrap();
    let at = |name: &str| scratch.path().join(name);
    let mut login = Login {
        real: at("real"),
        home: at(""),
        copy: "copy".into(),
        agreed: at("agreed"),
        previous: at("previous"),
        may_begin: false,
    };
    let comes_out = |login: &Login, text: &str| {
        std::fs::write(at("copy"), text).unwrap();
        login.reconcile().unwrap();
        read(&login.real).unwrap() == text.as_bytes()
    };
    let tokens = |account: &str, token: &str| {
        format!(r#"{{"tokens": {{"account_id": "{account}", "access_token": "{token}"}}}}"#)
    };
    assert!(!comes_out(&login, &tokens("me", "1")));
    login.may_begin = true;
    assert!(comes_out(&login, &tokens("me", "1")) && comes_out(&login, &tokens("me", "2")));
    for other in [
        tokens("you", "3"),
        tokens("me", ""),
        r#"{"tokens": {}}"#.into(),
        tokens("me", "3").replacen('{', r#"{"API_KEY": "k", "#, 1),
        "{".into(),
    ] {
        assert!(!comes_out(&login, &other), "{other}");
    }
    std::fs::remove_file(at("agreed")).unwrap();
    assert!(!comes_out(&login, &tokens("me", "left over")));
}
