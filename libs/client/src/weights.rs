//! Checkpoints of a user's own family, which are bytes that Herd never opens.

use herd_jobs::{BlobHash, ModelInfo};
use herd_rules::Game;
use serde::Deserialize;

use crate::{Cluster, Error, Publisher, Result};

const LONGEST_FAMILY: usize = 64;

/// What is said of some weights as they are published.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WeightsSettings {
    pub name: String,
    pub family: String,
    pub step: u64,
    /// With none, they play whichever game a job asks for.
    pub game: Option<Game>,
    pub parameters: u64,
    pub validation_loss: Option<f64>,
    /// These move to the checkpoint, along with `latest`.
    pub tags: Vec<String>,
    /// As [`Publisher::keep`].
    pub keep: u32,
}

/// Refuses a name that a user's family cannot have.
pub fn check_family(family: &str) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    if family.is_empty() || family.len() > LONGEST_FAMILY || !family.chars().all(is_plain) {
        let rule = format!(
            "a family's name has up to {LONGEST_FAMILY} letters, digits, dots, dashes and underscores"
        );
        return Err(Error::Invalid(format!("{rule}, unlike {family:.80?}")));
    }
    if herd_jobs::known_family(family).is_some() {
        return Err(Error::Invalid(format!("{family} is one of Herd's own families: choose another name")));
    }
    Ok(())
}

impl WeightsSettings {
    fn info(&self, hash: BlobHash) -> ModelInfo {
        ModelInfo {
            name: self.name.clone(),
            step: self.step,
            hash,
            game: self.game,
            family: self.family.clone(),
            parameters: self.parameters,
            validation_loss: self.validation_loss,
            expendable: false,
        }
    }
}

impl Cluster {
    pub async fn publish_weights(&self, weights: Vec<u8>, settings: &WeightsSettings) -> Result<ModelInfo> {
        check_family(&settings.family)?;
        if weights.is_empty() {
            return Err(Error::Invalid("the weights are empty".into()));
        }
        let info = settings.info(self.client.upload(weights.into()).await?);
        let (mut publisher, grant) = Publisher::resume(&self.client, &settings.name).await?;
        publisher.keep = settings.keep;
        // A job that follows a tag was placed by the family and the game that the name had then.
        let differs = |latest: &ModelInfo| latest.family != info.family || latest.game != info.game;
        let published = match grant.latest.filter(differs) {
            Some(latest) => Err(Error::Invalid(format!(
                "{} is of the family {} and plays {}, as its later checkpoints must: choose another name",
                latest.label(),
                latest.family,
                latest.game.map_or("either game", Game::name)
            ))),
            None => publisher.publish_uploaded(info, settings.tags.clone()).await.map_err(Into::into),
        };
        publisher.release().await;
        published
    }

    /// Makes `model:FAMILY` a player in this program's jobs. It has no weights, so it suits a model that lives in the
    /// memory of the one worker that offers the family.
    pub async fn add_weightless_model(&mut self, family: &str) -> Result<()> {
        check_family(family)?;
        let settings = WeightsSettings { family: family.into(), ..WeightsSettings::default() };
        let info = settings.info(self.client.upload(family.to_owned().into()).await?);
        self.weightless_models.insert(family.into(), info);
        Ok(())
    }
}
