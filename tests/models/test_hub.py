"""BLIP-2, Mistral and CLIP are too large to test: their architectures are, with random weights."""

import numpy as np
import pytest
import torch
import transformers as hf
from helpers import ENCODER, picture

from shortcut_audit.core.errors import AuditError
from shortcut_audit.models.hub.fetching import fetch_model
from shortcut_audit.models.hub.inference import (
    captions_of,
    numbered_list,
    similarities,
    text_features,
)

IMAGES = np.array([picture(seed) for seed in range(3)])[:, np.newaxis]
TINY = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
VISION = TINY | {"image_size": 32, "patch_size": 16}


@pytest.fixture
def noted(tmp_path):
    def note(name, *parts):
        for part in parts:
            part.save_pretrained(name)
        (tmp_path / "model.txt").write_text(str(fetch_model(str(name))))
        return tmp_path / "model.txt"

    torch.manual_seed(0)
    return note


@pytest.fixture
def tokenizer():
    return hf.AutoTokenizer.from_pretrained(fetch_model("distilbert/distilgpt2"), pad_token="<pad>")


def test_blip2_captions_without_a_prompt(noted, tmp_path, tokenizer, device):
    tokenizer.chat_template = None
    images = hf.BlipImageProcessor(size={"height": 32, "width": 32})
    processor = hf.Blip2Processor(images, tokenizer, num_query_tokens=2)
    config = hf.Blip2Config(
        vision_config=VISION,
        qformer_config=TINY | {"encoder_hidden_size": 16},
        text_config=TINY | {"model_type": "opt", "vocab_size": len(tokenizer), "ffn_dim": 16},
        num_query_tokens=2,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    note = noted(tmp_path / "blip", hf.Blip2ForConditionalGeneration(config), processor)
    captions = captions_of(note, IMAGES, device)
    assert len(captions) == 3
    assert all(own and "<image>" not in own for own in captions)


def test_mistral_continues_a_list_that_fits_its_context(noted, tmp_path, tokenizer, device):
    sizes = {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "max_position_embeddings": 100}
    model = hf.MistralForCausalLM(hf.MistralConfig(**TINY, **sizes))
    note = noted(tmp_path / "mistral", model, tokenizer)
    answer = numbered_list(note, "Name two colours.", 2, device)
    assert answer.startswith("1.")
    assert len(answer) > 10
    assert "colours" not in answer
    with pytest.raises(AuditError, match="too long"):
        numbered_list(note, "Name nine colours.", 9, device)


def test_clip_gives_the_cosines_of_its_own_forward_pass(noted, tmp_path, device):
    letters = [own + end for end in ("", "</w>") for own in "abc"]
    vocabulary = {own: n for n, own in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    processor = hf.CLIPProcessor(images, hf.CLIPTokenizer(vocabulary, []))
    text = TINY | {"vocab_size": 8, "bos_token_id": 6, "eos_token_id": 7}
    model = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=VISION)).eval()
    phrases, pictures = ["a cab", "b"], [picture(seed).convert("RGB") for seed in range(3)]
    theirs = model(**processor(text=phrases, images=pictures, padding=True, return_tensors="pt"))
    ours = similarities(noted(tmp_path / "clip", model, processor), IMAGES, phrases, device)
    np.testing.assert_allclose(
        ours, (theirs.image_embeds @ theirs.text_embeds.T).detach(), atol=1e-5
    )


def test_a_text_has_the_same_features_in_any_batch(noted, device):
    note, texts = noted(ENCODER), ["A long sentence about a dog. " * 40, "A cat.", "A kitten."]
    features = text_features(note, texts, 32, device)
    np.testing.assert_allclose(
        features[1], text_features(note, texts[1:2], 32, device)[0], atol=1e-5
    )
    assert np.corrcoef(features)[1, 2] > np.corrcoef(features)[1, 0]


def test_a_model_in_the_wrong_role_is_refused(noted, device):
    with pytest.raises(AuditError, match="does not match images with texts"):
        similarities(noted(ENCODER), IMAGES, ["a cat"], device)
    with pytest.raises(AuditError, match="the right role"):
        captions_of(noted(ENCODER), IMAGES, device)
