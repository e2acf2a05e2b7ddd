//! Selects a decoder's models, and where they run.

use super::decoder::Decoder;
use super::error::Error;
use crate::case::ModelPair;
use crate::classifier::ClassifierSources;
use crate::device;
use crate::engine::{Engine, EngineOptions, ModelSelection};
use crate::name_list::NameList;
use crate::nn::detect_device;
use crate::progress::NoopReporter;

/// Where local models run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// In 32-bit floats.
    #[default]
    Cpu,
    /// Requires the `cuda` feature.
    Cuda,
    /// Requires the `metal` feature.
    Metal,
    /// CUDA if the build and the machine support it, and otherwise the CPU.
    Auto,
}

/// The options of [`Decoder::builder`]. Each has the meaning of the command's option of that name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DecoderBuilder {
    model: Option<String>,
    classifiers: Vec<String>,
    device: Device,
    server_url: Option<String>,
}

impl DecoderBuilder {
    /// Sets the language model: a hub name or a path.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Adds a classifier: a hub name, a path, a word list, or the URL of a `/predict` server.
    pub fn classifier(mut self, name: impl Into<String>) -> Self {
        self.classifiers.push(name.into());
        self
    }

    /// Sets the device of the local models.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Decodes on a llama-server, vLLM or SGLang. The model then selects only the tokenizer and the template.
    pub fn server(self, url: impl Into<String>) -> Self {
        Self { server_url: Some(url.into()), ..self }
    }

    /// Files that are not in the Hugging Face cache are downloaded, with no progress output.
    pub fn load(self) -> Result<Decoder, Error> {
        let arguments = NameList::new(self.classifiers).unwrap_or(Decoder::CLASSIFIER.into());
        let ClassifierSources { names: classifier, urls: classifier_urls } =
            ClassifierSources::from_arguments(&arguments);
        let device = match self.device {
            Device::Cpu => device::Device::Cpu,
            Device::Cuda => device::Device::Cuda,
            Device::Metal => device::Device::Metal,
            Device::Auto => detect_device(),
        };
        let names = ModelPair { language: self.model.unwrap_or(Decoder::MODEL.into()), classifier };
        let options = EngineOptions { device, server_url: self.server_url, classifier_urls };
        Engine::load(&ModelSelection { names, revisions: None }, &options, &NoopReporter)
            .map(Decoder)
            .map_err(Error::new)
    }
}
