//! A call's keywords, which are the flags of the command with the same name.

use std::{fmt::Display, path::PathBuf, str::FromStr};

use herd_client::{Caller, Cluster, Settings, WorkerSettings, embedded::Hosting};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{invalid, raise};

pub struct Keywords(Map<String, Value>);

impl Keywords {
    /// From a JSON object.
    pub fn parse(json: &str) -> PyResult<Keywords> {
        serde_json::from_str(json).map(Keywords::of).map_err(invalid)
    }

    /// A null is as if it were left out.
    fn of(mut keywords: Map<String, Value>) -> Keywords {
        keywords.retain(|_, value| !value.is_null());
        Keywords(keywords)
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> PyResult<Option<T>> {
        let value = self.0.remove(name).map(serde_json::from_value).transpose();
        value.map_err(|cause| invalid(format!("{name}: {cause}")))
    }

    /// For a flag that an environment variable can stand for, as `HERD_HOME` does for `home`.
    pub fn take_or_variable<T: FromStr<Err: Display>>(&mut self, name: &str) -> PyResult<Option<T>> {
        let text = match self.0.remove(name) {
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
            None => std::env::var(format!("HERD_{}", name.to_uppercase())).unwrap_or_default(),
        };
        let value = Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
        value.map_err(|cause| invalid(format!("{name}: {cause}")))
    }

    /// Which cluster to use, and the settings of any worker that the call starts.
    pub fn take_settings(&mut self, caller: &Caller) -> PyResult<Settings> {
        let devices: Option<String> = self.take_or_variable("device")?;
        let program: Option<PathBuf> = self.take("program")?;
        Ok(Settings {
            home: self.take_or_variable("home")?,
            address: self.take_or_variable("cluster")?,
            token: self.take_or_variable("token")?,
            moves_column: self.take("moves_column")?,
            worker: WorkerSettings {
                device: devices.and_then(|devices| devices.split(',').next().map(Into::into)),
                threads: self.take_or_variable("threads")?,
                engines: self.take_or_variable("engines")?,
                engine_pool: self.take_or_variable("engine_pool")?,
                batch_games: self.take_or_variable("batch_games")?,
                cache_mb: self.take_or_variable("cache_mb")?,
                max_models: self.take_or_variable("max_models")?,
                ..WorkerSettings::default()
            },
            // In a process of its own, the cluster hears no Ctrl-C of Python's, and serves others after Python ends.
            hosting: program.map_or(Hosting::InProcess, Hosting::Program),
            caller: caller.clone(),
        })
    }

    /// As [`Keywords::into_rest`], for those that are gathered under one name.
    pub fn take_object<T: DeserializeOwned>(&mut self, name: &str) -> PyResult<T> {
        Keywords::of(self.take(name)?.unwrap_or_default()).into_rest()
    }

    /// All that are left. `T` must refuse fields that it does not know.
    pub fn into_rest<T: DeserializeOwned>(self) -> PyResult<T> {
        serde_path_to_error::deserialize(Value::Object(self.0)).map_err(invalid)
    }

    /// As [`Keywords::take_settings`], when no other keyword may be left.
    pub fn into_settings(mut self, caller: &Caller) -> PyResult<Settings> {
        let settings = self.take_settings(caller)?;
        self.0
            .keys()
            .next()
            .map_or(Ok(settings), |name| Err(invalid(format!("there is no keyword `{name}`"))))
    }

    pub fn connect(self, caller: &Caller) -> PyResult<Cluster> {
        Cluster::connect(self.into_settings(caller)?).map_err(raise)
    }
}
