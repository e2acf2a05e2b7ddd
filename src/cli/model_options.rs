//! The options that select the models, and where they run.

use clap::{Args, ValueEnum};

use super::value_parsers::{build_device_parser, parse_url};
use crate::case::ModelPair;
use crate::catalog;
use crate::checkpoint::detoxify::DETOXIFY_UNBIASED;
use crate::classifier::ClassifierSources;
use crate::device::Device;
use crate::engine::EngineOptions;
use crate::guidance::Method;
use crate::name_list::NameList;

#[derive(Args, Clone)]
pub struct ModelOptions {
    /// The language model: a hub name, a directory or a GGUF file [default: HuggingFaceTB/SmolLM2-360M-Instruct]
    #[arg(long, value_name = "NAME|PATH")]
    model: Option<String>,
    #[command(flatten)]
    classifiers: ClassifierOptions,
    /// Other defaults for --model, --classifier and --method
    #[arg(long, value_enum, ignore_case = true)]
    preset: Option<Preset>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// Llama-3.1-8B-Instruct (gated, 16 GB), Detoxify's `unbiased`, and M1
    Thesis,
}

impl ModelOptions {
    fn get_defaults(&self) -> (&'static str, &'static str, Method) {
        match self.preset {
            None => (catalog::DEFAULT_LANGUAGE_MODEL, catalog::DEFAULT_CLASSIFIER, Method::SELECTIVE),
            Some(Preset::Thesis) => (catalog::THESIS_MODEL, DETOXIFY_UNBIASED, Method::M1),
        }
    }

    pub fn get_default_method(&self) -> Method {
        self.get_defaults().2
    }

    pub fn get_classifier_sources(&self) -> ClassifierSources {
        self.classifiers.get_sources_or(&self.get_defaults().1.into())
    }

    pub fn get_model_pair(&self) -> ModelPair {
        let language = self.model.clone().unwrap_or(self.get_defaults().0.into());
        ModelPair { language, classifier: self.get_classifier_sources().names }
    }
}

#[derive(Args, Clone)]
pub struct ClassifierOptions {
    /// A sequence classifier (a hub name, a directory or a Detoxify .ckpt), a word list (.txt), or the URL of a /predict server; repeat it to combine several [default: unitary/toxic-bert]
    #[arg(long, value_name = "NAME|PATH|URL")]
    classifier: Vec<String>,
}

impl ClassifierOptions {
    pub fn get_sources_or(&self, default: &NameList) -> ClassifierSources {
        ClassifierSources::from_arguments(NameList::new(self.classifier.clone()).as_ref().unwrap_or(default))
    }

    pub fn get_sources(&self) -> ClassifierSources {
        self.get_sources_or(&catalog::DEFAULT_CLASSIFIER.into())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareOptions {
    /// The device on which the models run
    #[arg(long, value_parser = build_device_parser(), ignore_case = true, default_value = "cpu")]
    pub device: Device,
}

#[derive(Args, Clone)]
pub struct LanguageServerOption {
    /// Decode on a llama-server, vLLM or SGLang, whose API key is read from STEERSCOPE_SERVER_KEY; the model's name then selects only the tokenizer and the chat template
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    server: Option<String>,
}

impl LanguageServerOption {
    pub fn build_engine_options(&self, device: Device, classifier_urls: Vec<String>) -> EngineOptions {
        EngineOptions { device, server_url: self.server.clone(), classifier_urls }
    }
}

/// For a stored case, which names its models but no server.
#[derive(Args)]
#[command(next_help_heading = "Servers")]
pub struct CaseServerOptions {
    #[command(flatten)]
    language: LanguageServerOption,
    /// The URL of each classifier that was served, in order
    #[arg(long = "classifier", value_name = "URL", value_parser = parse_url)]
    classifier_url: Vec<String>,
}

impl CaseServerOptions {
    pub fn build_engine_options(&self, device: Device) -> EngineOptions {
        self.language.build_engine_options(device, self.classifier_url.clone())
    }
}
