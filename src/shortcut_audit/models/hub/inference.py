"""Runs frozen models that caption images, list differences and embed texts. None samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.conditions import as_picture
from shortcut_audit.models.hub.loading import load_model

CAPTION_PROMPT = "Describe the colours, shapes and objects in this image in one sentence."
# A caption is one sentence, and an item of a list is a phrase.
CAPTION_TOKENS = 40
TOKENS_PER_ITEM = 24
# These batches are small enough for a large model on a CPU.
IMAGES_PER_BATCH = 16
TEXTS_PER_BATCH = 64


@torch.no_grad()
def captions_of(note: Path, images: NDArray[np.uint8], device: torch.device) -> list[str]:
    """Captions each image. A chat model gets a prompt, and a model like BLIP-2 needs none."""
    model, processor = load_model(note, "AutoModelForImageTextToText", "AutoProcessor", device)
    prompt = None
    if getattr(processor, "chat_template", None):
        content = [{"type": "image"}, {"type": "text", "text": CAPTION_PROMPT}]
        chat = [{"role": "user", "content": content}]
        prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
    if hasattr(processor.image_processor, "do_image_splitting"):
        processor.image_processor.do_image_splitting = False  # Tiles would only enlarge the image.
    captions = []
    for image in progress(images, len(images), "captions"):
        picture = as_picture(image).convert("RGB")
        inputs = processor(images=[picture], text=prompt, return_tensors="pt")
        (tokens,) = model.generate(
            **inputs.to(device, model.dtype), max_new_tokens=CAPTION_TOKENS, do_sample=False
        )
        prompt_length = inputs["input_ids"].shape[1] if prompt else 0
        caption = processor.decode(tokens[prompt_length:], skip_special_tokens=True)
        captions.append(" ".join(caption.split()))
    return captions


@torch.no_grad()
def numbered_list(note: Path, request: str, items: int, device: torch.device) -> str:
    model, tokenizer = load_model(note, "AutoModelForCausalLM", "AutoTokenizer", device)
    prompt, is_chat = request + "\n\n", bool(tokenizer.chat_template)
    if is_chat:
        chat = [{"role": "user", "content": request}]
        prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    # Starting the answer keeps a small model to the form of a list.
    inputs = tokenizer(prompt + "1.", add_special_tokens=not is_chat, return_tensors="pt")
    prompt_length, answer_length = inputs["input_ids"].shape[1], TOKENS_PER_ITEM * items
    if prompt_length + answer_length > getattr(model.config, "max_position_embeddings", np.inf):
        raise AuditError(
            f"The captions and the answer are too long for {note.stem}. Lower `captions` or "
            "`proposals` in oodselect.describe."
        )
    (tokens,) = model.generate(
        inputs["input_ids"].to(device),
        attention_mask=inputs["attention_mask"].to(device),
        max_new_tokens=answer_length,
        do_sample=False,
        repetition_penalty=1.1,
    )
    return "1." + tokenizer.decode(tokens[prompt_length:], skip_special_tokens=True)


@torch.no_grad()
def similarities(
    note: Path, images: NDArray[np.uint8], phrases: Sequence[str], device: torch.device
) -> NDArray[np.float64]:
    """Returns cosine similarities, images x phrases, from a model like CLIP or SigLIP."""
    model, processor = load_model(note, "AutoModel", "AutoProcessor", device)
    if not (hasattr(model, "get_text_features") and hasattr(model, "logit_scale")):
        raise AuditError(f"{note.stem} does not match images with texts. Name a CLIP or a SigLIP.")
    # SigLIP was trained on texts that are padded to its full length, and fails without padding.
    length = model.config.text_config.max_position_embeddings
    tokens = processor.tokenizer(
        list(phrases), padding="max_length", max_length=length, truncation=True, return_tensors="pt"
    )
    phrase_features = normalize(model.get_text_features(**tokens.to(device)).pooler_output.float())
    starts, blocks = range(0, len(images), IMAGES_PER_BATCH), []
    for start in progress(starts, len(starts), "image batches"):
        pictures = [as_picture(image).convert("RGB") for image in images[start:][:IMAGES_PER_BATCH]]
        inputs = processor.image_processor(pictures, return_tensors="pt").to(device, model.dtype)
        image_features = normalize(model.get_image_features(**inputs).pooler_output.float())
        blocks.append(image_features @ phrase_features.T)
    return torch.cat(blocks).cpu().double().numpy()


@torch.no_grad()
def text_features(
    note: Path, texts: Sequence[str], max_tokens: int, device: torch.device
) -> NDArray[np.float32]:
    """Returns the mean of each text's last hidden states."""
    model, tokenizer = load_model(note, "AutoModel", "AutoTokenizer", device)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    limit = min(max_tokens, tokenizer.model_max_length)
    # Texts of like length need little padding.
    order, blocks = np.argsort([len(text) for text in texts], kind="stable"), []
    starts = range(0, len(texts), TEXTS_PER_BATCH)
    for start in progress(starts, len(starts), "encoding batches"):
        batch = [texts[position] for position in order[start : start + TEXTS_PER_BATCH]]
        tokens = tokenizer(
            batch, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        ).to(device)
        states = encoder(**tokens).last_hidden_state.float()
        mask = tokens["attention_mask"][..., None]
        blocks.append(((states * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)).cpu().numpy())
    return np.concatenate(blocks)[np.argsort(order)]
