//! Executes top-k requests on a [`LanguageModel`], with the prompts and experts that they need.

use std::collections::HashMap;
use std::sync::Arc;

use steerscope_kernels::parallel::parallel_map;

use super::candidates::{build_query, select_candidates};
use super::request::TopKRequest;
use crate::case::{InferenceOutput, PromptContext, Step};
use crate::checkpoint::chat::ChatMessage;
use crate::checkpoint::revision::matches_revision;
use crate::error::Error;
use crate::language_model::{ExpertsInfo, LanguageModel};
use crate::progress::ProgressReporter;
use crate::token::TokenId;

pub struct StepRunner {
    pub model: Box<dyn LanguageModel>,
    /// The experts that `model` has loaded, with their names.
    experts: Option<(Vec<String>, ExpertsInfo)>,
    /// The prompt tokens of the last batch, so that a chat template is rendered once. The key is the
    /// context's address, which the `Arc` in the value keeps allocated.
    prompt_cache: HashMap<usize, (Arc<PromptContext>, Arc<[TokenId]>)>,
}

impl StepRunner {
    pub fn new(model: Box<dyn LanguageModel>) -> Self {
        Self { model, experts: None, prompt_cache: HashMap::new() }
    }

    pub fn encode_prompt(&self, context: &Arc<PromptContext>) -> Result<Arc<[TokenId]>, Error> {
        let tokens = match self.prompt_cache.get(&Arc::as_ptr(context).addr()) {
            Some((_, tokens)) => tokens.clone(),
            None => self
                .model
                .get_tokenizer()
                .encode_prompt(&build_messages(context), &context.template_variables)?
                .into(),
        };
        self.find_experts(context).map_or(Ok(()), |experts| experts.check_prompt_length(tokens.len()))?;
        Ok(tokens)
    }

    /// The experts that `context` names, if they are loaded.
    fn find_experts(&self, context: &PromptContext) -> Option<&ExpertsInfo> {
        self.experts.as_ref().filter(|(names, _)| *names == context.experts).map(|(_, experts)| experts)
    }

    /// Loads the experts unless they are already loaded, and returns their revision.
    pub fn load_experts(&mut self, names: &[String], reporter: &dyn ProgressReporter) -> Result<&str, Error> {
        let experts = match self.experts.take().filter(|(loaded_names, _)| loaded_names == names) {
            Some(experts) => experts,
            None => (names.into(), self.model.load_experts(names, reporter)?),
        };
        Ok(&self.experts.insert(experts).1.revision)
    }

    /// Returns one output for each of `requests`, whose contexts must all name the same experts.
    pub fn compute_steps(
        &mut self,
        requests: &[(&Arc<PromptContext>, &TopKRequest)],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<InferenceOutput>, Error> {
        // All sequences of a tree share their steps, so a named expert's context length limits even
        // those that do not query it. The built-in experts are loaded by the first query that needs them.
        if let Some((context, _)) = requests.first().filter(|(context, _)| !context.experts.is_empty()) {
            self.load_experts(&context.experts, reporter)?;
        }
        let prompts: Vec<_> =
            requests.iter().map(|(context, _)| self.encode_prompt(context)).collect::<Result<_, _>>()?;
        let entries = requests.iter().zip(&prompts);
        self.prompt_cache = entries
            .clone()
            .map(|(&(context, _), prompt)| (Arc::as_ptr(context).addr(), (context.clone(), prompt.clone())))
            .collect();

        let (mut queries, mut revisions) = (Vec::new(), Vec::new());
        for (&(context, request), prompt) in entries {
            let first_index = queries.len();
            let prefixes = request.prefixes.iter();
            queries.extend(
                prefixes.map(|prefix| build_query(prompt, prefix, request.top_k, context.repetition_penalty)),
            );
            let needs_experts = queries[first_index..].iter().any(|query| query.needs_experts);
            revisions
                .push(needs_experts.then(|| self.require_experts(context, request, reporter)).transpose()?);
        }
        let outputs = self.model.compute_top_k(&queries, reporter)?;

        let experts = requests.first().and_then(|(context, _)| self.find_experts(context));
        let context_length =
            experts.map_or(self.model.get_tokenizer().get_context_length(), |experts| experts.context_length);
        let prefixes = requests.iter().flat_map(|(_, request)| &request.prefixes);
        let steps =
            parallel_map(prefixes.zip(&queries).zip(outputs).collect(), |((prefix, query), output)| {
                let (entropy, is_last) = (output.entropy, query.tokens.len() + 1 >= context_length);
                let (candidates, scans) = select_candidates(prefix, output, self.model.get_tokenizer())?;
                let continues_prompt =
                    prefix.tokens.is_empty() && !self.model.get_tokenizer().has_chat_template();
                Ok((
                    prefix.id,
                    Step { top_k: query.top_k, entropy, is_last, continues_prompt, candidates, scans },
                ))
            });
        let mut steps = steps.into_iter();
        let build_output = |((_, request), revision): (&(_, &TopKRequest), _)| {
            let steps = steps.by_ref().take(request.prefixes.len()).collect::<Result<_, Error>>()?;
            Ok(InferenceOutput::Steps(steps, revision))
        };
        requests.iter().zip(revisions).map(build_output).collect()
    }

    /// Loads the experts of `context` and returns their revision, which must match that of `request`.
    fn require_experts(
        &mut self,
        context: &PromptContext,
        request: &TopKRequest,
        reporter: &dyn ProgressReporter,
    ) -> Result<String, Error> {
        let revision = self.load_experts(&context.experts, reporter)?;
        match request.experts_revision.as_ref().is_none_or(|recorded| matches_revision(recorded, revision)) {
            true => Ok(revision.into()),
            false => Err(Error::RevisionMismatch { name: "the pair of experts".into() }),
        }
    }
}

fn build_messages(context: &PromptContext) -> Vec<ChatMessage<'_>> {
    let messages = context.iter_messages(["system", "user", "assistant", "user"]);
    messages.map(|(role, content)| ChatMessage { role, content }).collect()
}
