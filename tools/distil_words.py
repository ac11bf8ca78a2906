"""Makes the table of word vectors in streams/encoding/tables/, whose sums imitate a sentence model.

    python -m tools.distil_words /usr/share/wordnet streams/encoding/tables/NAME.npz

It needs labelsieve[text] and WordNet 3.0, which is Debian's wordnet-base. Another processor rounds differently, and
stored encodings refer to a table by its name. So a new table gets a new name, and the released ones stay.
"""

import argparse
import re
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH, LEVELS = 192, 15
"""Each value is a whole number from -LEVELS to LEVELS, times its row's scale."""
FIRST_SIGN, FIRST_WORD = 999, 1996
"""In the teacher's vocabulary, control tokens come first, then single characters, then words by falling frequency."""
BAGS, RARE_SHARE = 60_000, 0.65
LONGEST = 32
EPOCHS, BATCH = 6, 4096

Texts = list[list[int]]
"""As the numbers of their tokens."""


def example_sentences(wordnet: Path) -> list[str]:
    glosses = (line.partition("|")[2] for path in wordnet.glob("data.*") for line in path.read_text().splitlines())
    return sorted({example for gloss in glosses for example in re.findall(r'"([^"]+)"', gloss)})


def random_bags(sentences: Texts, vocabulary: int, random: np.random.Generator) -> Texts:
    """The sentences lack most of the vocabulary. These have all of it, among ordinary words."""
    lengths = random.integers(3, 9, BAGS)
    odds = (np.arange(FIRST_SIGN, vocabulary) + 1.0) ** -0.5
    rare = FIRST_SIGN + random.choice(len(odds), lengths.sum(), p=odds / odds.sum())
    ordinary = random.choice(np.concatenate(sentences), len(rare))
    tokens = np.where(random.random(len(rare)) < RARE_SHARE, rare, ordinary)
    return [bag.tolist() for bag in np.split(tokens, lengths.cumsum()[:-1])]


@torch.inference_mode()
def taught(teacher: SentenceTransformer, texts: Texts) -> Tensor:
    """Texts of one length go together, so that none needs padding."""
    network, first, last = teacher[0].auto_model, teacher.tokenizer.cls_token_id, teacher.tokenizer.sep_token_id
    vectors, lengths = torch.zeros(len(texts), network.config.hidden_size), torch.tensor(list(map(len, texts)))
    for length in lengths.unique().tolist():
        for rows in (lengths == length).nonzero()[:, 0].split(1024 // (length + 2)):
            tokens = torch.tensor([[first, *texts[row], last] for row in rows])
            vectors[rows] = network(tokens).last_hidden_state.float().mean(dim=1)
    return normalize(vectors)


def summed(table: Tensor, texts: Texts, weights: Tensor | None = None) -> Tensor:
    tokens, starts = torch.tensor([*chain(*texts)]), torch.tensor([0, *map(len, texts[:-1])]).cumsum(0)
    weights = None if weights is None else weights[tokens]
    return embedding_bag(tokens, table, starts, mode="sum", per_sample_weights=weights)


def fitted(start: Tensor, texts: Texts, targets: Tensor, random: np.random.Generator) -> Tensor:
    """Maximises the cosine between each text's sum and its target. A shared map carries that over to rare tokens."""
    table, log_weights, shared = (
        part.requires_grad_() for part in (start.clone(), torch.zeros(len(start)), torch.eye(start.shape[1]))
    )
    groups = [{"params": [table], "lr": 0.004, "eps": 1e-6}, {"params": [log_weights], "lr": 0.05}]
    optimiser = torch.optim.Adam([*groups, {"params": [shared], "lr": 0.003}], fused=True)
    steps = EPOCHS * len(texts) // BATCH
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        rows = random.choice(len(texts), BATCH, replace=False)
        sums = summed(table, [texts[row] for row in rows], log_weights.exp()) @ shared
        optimiser.zero_grad()
        (-torch.cosine_similarity(sums, targets[rows]).mean()).backward()
        optimiser.step()
        schedule.step()
    return (table * log_weights.exp()[:, None] @ shared).detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wordnet", type=Path, help="the folder with data.noun")
    parser.add_argument("table", type=Path, help="the file to write")
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    if not (examples := example_sentences(arguments.wordnet)):
        parser.error(f"{arguments.wordnet} has no WordNet data")
    teacher = SentenceTransformer(TEACHER, device="cpu").to(torch.bfloat16)
    tokens = teacher.tokenizer.convert_ids_to_tokens(range(len(teacher.tokenizer)))
    sentences = [ids[:LONGEST] for ids in teacher.tokenizer(examples, add_special_tokens=False)["input_ids"] if ids]
    texts = sentences + random_bags(sentences, len(tokens), random)
    alone, targets = taught(teacher, [[token] for token in range(len(tokens))]), taught(teacher, texts)
    table = fitted(alone - alone[FIRST_WORD:].mean(dim=0), texts, targets - targets[: len(sentences)].mean(0), random)

    directions = torch.linalg.eigh(normalize(summed(table, sentences)).T.cov()).eigenvectors[:, -WIDTH:]
    # The encoder looks up only words of ASCII letters, and signs.
    kept = [row for row in range(FIRST_SIGN, len(tokens)) if re.fullmatch(r"(##)?[a-z]+|[^\w\s]", tokens[row])]
    kept = [row for row in kept if tokens[row].isascii()]
    vectors = (table[kept] @ directions).numpy()
    scales = np.abs(vectors).max(axis=1) / LEVELS
    np.savez_compressed(
        arguments.table,
        tokens=np.array([tokens[row] for row in kept], np.bytes_),
        levels=(vectors / scales[:, None]).round().astype(np.int8),
        scales=scales,
    )


if __name__ == "__main__":
    main()
