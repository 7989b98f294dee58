# %% [markdown] slides=[{"text": ["You may never", "Can an MLP", "A model that"], "title": "Can an MLP invent towns that do not exist?"}] tags=["slide"]
# # A language model that invents place names
#
# You may never have heard of Castelvetrano, Oberhausen or Kitakami, but you can probably guess which one is in Italy,
# which in Germany and which in Japan. Can an MLP learn the same patterns, and use them to invent towns that do not
# exist?
#
# It can, and it needs only one skill: predicting the next letter. A model that predicts the next piece of a text is
# called a **language model**. The large language models behind chatbots are first trained on the same task, with the
# same loss. Ours trains in less than half a minute.
#
# **You will be able to** turn text into a classification problem, use embeddings, train a language model, generate text
# with a chosen temperature, measure perplexity, and compare a network with a strong baseline that only counts.
#
# **Builds on** [chapter 5](05_loss_functions.ipynb) for cross-entropy, [chapter 6](06_training_in_pytorch.ipynb) for
# the training loop, [chapter 10](10_learning_rate_decay.ipynb) for schedules, and
# [chapter 12](12_generalization.ipynb) for AdamW and ensembles. **Time:** about 85 minutes to read, about a minute to
# run. "Going deeper" adds about 5 minutes, and the exercises about 90.

# %% cellView="form" jupyter={"source_hidden": true} tags=["setup"]
# @title Set-up: installs mlpcourse if it is missing
def install_course():
    import importlib.util
    import subprocess
    import sys

    found = importlib.util.find_spec("mlpcourse")
    if found and found.origin:  # a mere folder of that name has no origin
        return

    import shutil
    import tempfile
    from pathlib import Path

    request = "Download the .whl file from the book's set-up page, and"
    pattern = "mlpcourse-*.whl"
    place = "put it beside this notebook"
    if "google.colab" in sys.modules and not any(Path().glob(pattern)):
        place = "choose it when you run this cell again"
        print(request, "choose it here.")
        importlib.import_module("google.colab.files").upload()
    wheels = sorted(Path().glob(pattern), key=lambda path: path.stat().st_mtime)
    if not wheels:
        warning = "The course is not on PyPI, so do not install it by name."
        raise FileNotFoundError(f"{request} {place}. {warning}")
    # A second download is named "... (1).whl", which pip refuses.
    name = wheels[-1].name.partition("-any")[0] + "-any.whl"
    source = shutil.copy(wheels[-1], Path(tempfile.mkdtemp(), name))
    print("Installing mlpcourse.", flush=True)
    with subprocess.Popen(
        [sys.executable, "-X", "utf8", "-m", "pip", "install", source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as pip:
        for line in pip.stdout:
            if not line.startswith("Requirement already satisfied"):
                print(line, end="", flush=True)
    if pip.returncode:
        raise RuntimeError("pip could not install mlpcourse: see above.")
    importlib.invalidate_caches()


install_course()

# %%
import copy
import math
from collections import Counter, defaultdict

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import nn
from torch.nn import functional as F

from mlpcourse import check, load_place_names, mean_interval, plots, show_lab

plots.use_style()

# %% [markdown]
# ## The place names
#
# Our dataset has the names of the largest towns and villages of 16 countries, up to 2,000 for each. It comes from the
# geographical database [GeoNames](https://www.geonames.org), under the licence
# [CC BY 4.0](https://creativecommons.org/licenses/by/4.0/). A dataset of text is also called a *corpus*. We have put
# the names in lower case, removed repeated names, and shuffled the list. So we can make the training, validation and
# test sets by slicing it.

# %%
places = load_place_names()
train_places = places[:25_000]
valid_places = places[25_000:28_000]
test_places = places[28_000:]
countries = sorted({country for country, name in places})

print(f"{len(places):,} names, such as", places[:2])
for first in range(0, len(countries), 8):
    print(*countries[first : first + 8], sep=", ")

# %% [markdown]
# ## Next-token prediction
#
# A language model reads text in pieces called **tokens**, and the list of all possible tokens is its **vocabulary**.
# Our tokens are single characters. We add one special token, written as a full stop, which marks the start and the end
# of a name. Each token gets a whole number as its ID. The code that converts text to IDs and back is a **tokenizer**.

# %%
vocab = ["."] + sorted(set("".join(name for country, name in places)))
token_ids = {token: i for i, token in enumerate(vocab)}


def encode(text):
    return [token_ids[token] for token in text]


def decode(ids):
    return "".join(vocab[i] for i in ids)


print(len(vocab), "tokens:", "".join(vocab))
print(encode("bari."))

# %% [markdown] slides=[{"text": ["But the probability", "\\begin{aligned} p(\\text{bari}) =", "Every factor asks"], "title": "A name's probability is a product over its tokens"}] tags=["slide"]
# We want a model that gives a probability to every possible name. There are far too many names to give each its own
# class. But the probability of a sequence is the probability of its first token, times the probability of the second
# token given the first, and so on. Read $p(\text{r} \mid \text{ba})$ as "the probability of r, given that the name
# starts with ba":
#
# $$
# \begin{aligned}
# p(\text{bari}) = {} & p(\text{b}) \; p(\text{a} \mid \text{b}) \; p(\text{r} \mid \text{ba}) \\
# & \times p(\text{i} \mid \text{bar}) \; p(\text{end} \mid \text{bari}) .
# \end{aligned}
# $$
#
# This is the *chain rule of probability*. The last factor is needed because "bari" could also continue, as in
# "bariano". Every factor asks the same question: given the tokens so far, which token comes next? That is
# classification, with one class for each of the $C = 60$ tokens. A model that builds a sequence in this way is called
# **autoregressive**.
#
# An MLP needs an input of a fixed size, so we show it only the last six tokens. They are its **context**, or **context
# window**. At the start of a name we fill the empty places with full stops, which is called **padding**. Each example
# also has the ID of its country.

# %% slides=[{"show": ["output"], "text": ["A name of", "Nobody had to"], "title": "The text supplies its own targets"}] tags=["slide"]
CONTEXT = 6


def make_examples(places):
    """Return the contexts, the countries and the next tokens."""
    windows, country_ids = [], []
    for country, name in places:
        ids = encode("." * CONTEXT + name + ".")
        for i in range(len(name) + 1):
            windows.append(ids[i : i + CONTEXT + 1])
            country_ids.append(countries.index(country))
    windows = torch.tensor(windows)
    return windows[:, :-1], torch.tensor(country_ids), windows[:, -1]


train_set = make_examples(train_places)
valid_set = make_examples(valid_places)
print("training contexts:", tuple(train_set[0].shape))

x, country, y = make_examples([("Italy", "bologna")])
for context, target in zip(x, y):
    print(decode(context), "->", vocab[target])

# %% [markdown] slides=[{"text": ["It counts each", "If N(a, b)", "p(b \\mid a)"], "title": "A bigram model only counts pairs of tokens"}] tags=["slide"]
# A name of seven letters gives eight examples. Nobody had to label them, because the text supplies its own targets.
# This is called **self-supervised learning**, and it is the reason why language models can learn from so much data.
#
# ## A bigram baseline
#
# The simplest useful language model looks at only one token. It counts each pair of neighbouring tokens, called a
# **bigram**, separately for each country. If $N(a, b)$ is the number of times that $b$ follows $a$, it predicts
#
# $$
# p(b \mid a) = \frac{N(a, b) + \alpha}{\sum_c \big(N(a, c) + \alpha\big)} .
# $$
#
# The sum runs over all the tokens $c$, and $\alpha$ is a number that we choose. With $\alpha = 0$, a pair that is
# missing from the training set would have probability 0. If it then occurred in the validation set, the loss would be
# infinite. Giving some probability to unseen events is called **smoothing**. Adding $\alpha = 1$ to every count is
# known as *Laplace smoothing*. We add only 0.1, because most of our pairs never occur.
#
# We write the model as a module that returns logits, so that the same functions can evaluate it and our network. The
# logarithms of the counts are suitable logits: the softmax undoes the logarithm and divides by the sum. The call to
# `index_put_` adds 1 to `counts[country, previous token, next token]` for every example.


# %%
class Bigram(nn.Module):
    def __init__(self, examples, alpha=0.1):
        super().__init__()
        x, country, y = examples
        counts = torch.zeros(len(countries), len(vocab), len(vocab))
        counts.index_put_(
            (country, x[:, -1], y), torch.tensor(1.0), accumulate=True
        )
        self.logits = torch.log(counts + alpha)

    def forward(self, x, country):
        return self.logits[country, x[:, -1]]


@torch.no_grad()
def token_losses(model, examples):
    """Return the cross-entropy of each example."""
    model.eval()
    x, country, y = examples
    return F.cross_entropy(model(x, country), y, reduction="none")


bigram = Bigram(train_set)
bigram_loss = token_losses(bigram, valid_set).mean()
print(f"loss with equal probabilities: {math.log(len(vocab)):.3f}")
print(f"validation loss of the bigram model ≈ {bigram_loss:.3f}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the bigram probabilities of two countries
letters = ".abcdefghijklmnopqrstuvwxyz"
shown = encode(letters)
fig, panels = plt.subplots(1, 2, figsize=(7.8, 3.9))
for ax, title in zip(panels, ["China", "Italy"]):
    table = bigram.logits[countries.index(title)].softmax(dim=1)
    image = ax.imshow(table[shown][:, shown], cmap="Blues", vmin=0, vmax=0.6)
    ax.set_xticks(range(27), letters, fontsize=9)
    ax.set_yticks(range(27), letters, fontsize=9)
    ax.tick_params(length=0)
    ax.set(xlabel="next token", title=title)
panels[0].set_ylabel("previous token")
fig.colorbar(image, label="probability", shrink=0.8, extend="max")
plots.show(
    "Bigram probabilities for China and Italy. In both, consonants are mostly "
    "followed by vowels, but the most likely pairs differ."
)

# %% [markdown]
# Each row shows the probabilities of the next token. The dark columns are the vowels, which follow most consonants. The
# countries differ in the details. In Italy, q is usually followed by u, but in China it is more often followed by
# i. Chinese names often have g after n, and h after s or z.
#
# ### Generating text by sampling
#
# To invent a name, we start from a context of full stops and draw one token at random, with the model's probabilities.
# This is called **sampling**, and `torch.multinomial` does it. We append the token, move the window, and repeat. The
# name ends at its first full stop. The function below makes `n` names at once. Ignore `temperature` for now. The folded
# cell after it defines `draw_signs`, which draws names as road signs, and `train_names`, the set of all training names.


# %% slides=[{"lines": ["tokens = torch.tensor([encode(\".\"", "tokens = torch.cat([tokens,"], "text": ["To invent a", "This is called sampling,"], "title": "Generate text by sampling one token at a time"}] tags=["slide"]
@torch.no_grad()
def sample(model, country, n=12, start="", temperature=1.0, max_length=30):
    model.eval()
    tokens = torch.tensor([encode("." * CONTEXT + start)] * n)
    country_ids = torch.full((n,), countries.index(country))
    for _ in range(max_length):
        logits = model(tokens[:, -CONTEXT:], country_ids)
        probabilities = (logits / temperature).softmax(dim=1)
        next_token = torch.multinomial(probabilities, 1)
        tokens = torch.cat([tokens, next_token], dim=1)
    return [decode(row[CONTEXT:]).split(".")[0] for row in tokens.tolist()]


# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Define draw_signs, which draws a list of names as road signs
train_names = {name for country, name in train_places}


def draw_signs(names, labels=()):
    """Three signs in a row. A copy of a training name gets a white sign."""
    rows = math.ceil(len(names) / 3)
    fig, ax = plt.subplots(figsize=(7.6, 0.4 * rows + 0.1))
    ax.set(xlim=(-1.15 if labels else -0.5, 2.5), ylim=(rows - 0.5, -0.5))
    ax.axis("off")
    for i, name in enumerate(names):
        seen = name in train_names
        fill, ink = ("white", plots.INK) if seen else (plots.BLUE, "white")
        box = {"boxstyle": "round,pad=0.35", "fc": fill, "ec": plots.BLUE}
        style = {"size": min(11, 205 / max(len(name), 1)), "weight": "bold"}
        style |= {"color": ink, "bbox": box, "ha": "center", "va": "center"}
        ax.text(i % 3, i // 3, name.title(), **style)
    for row, label in enumerate(labels):
        ax.text(-1.15, row, label, va="center")


# %% slides=[{"show": ["figure"], "title": "The bigram model gets pairs right, but not whole names"}] tags=["slide"]
torch.manual_seed(0)
draw_signs(sample(bigram, "Italy"))
plots.show("Road signs with twelve names that the bigram model made for Italy.")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:

    def after(where, pair):
        first, second = encode(pair)
        return bigram.logits[countries.index(where), first].softmax(0)[second]

    claim("validation loss of the bigram model", bigram_loss, 2.3, 2.45)
    claim("share of unseen pairs", (bigram.logits < 0).float().mean(), low=0.5)
    claim("u after q in Italy", after("Italy", "qu"), low=0.5)
    claim("i after q in China", after("China", "qi") > after("China", "qu"))
    claim("Chinese pairs", [after("China", p) for p in ["ng", "sh", "zh"]], 0.4)

# %% [markdown] slides=[{"text": ["So we use", "A linear layer", "(\\mathbf{x} E)_j =", "The result is", "This row is"], "title": "An embedding is a learned row of a table"}] tags=["slide"]
# Most pairs of letters could be Italian, but many of the whole names could not. The model remembers nothing before the
# last letter, so it cannot complete a common word, and it does not know how long the name already is.
#
# We could count longer sequences, but their number grows very fast. There are $60^6$, or about 47 billion, possible
# contexts of six tokens, and we have only 250,000 examples. So we will often meet a context that we have never counted.
# This is the *curse of dimensionality* of chapter 2 again. A network can deal with it by learning that similar contexts
# have similar next tokens.
#
# ## Embeddings
#
# How do we give a token to a network? We should not use its ID as a feature, because the order of the IDs has no
# meaning: b is not "between" a and c. So we use a one-hot vector $\mathbf{x}$, with a 1 at the token's ID $c$. A linear
# layer without a bias multiplies this row vector by a matrix $E$ with $C$ rows. All terms of the sum but one are zero:
#
# $$
# (\mathbf{x} E)_j = \sum_{k} x_k E_{kj} = E_{cj} .
# $$
#
# The result is simply row $c$ of $E$. So we can skip the multiplication and look up the row. This row is the token's
# **embedding**: a vector of learned numbers that represents it. PyTorch's `nn.Embedding` is such a table.

# %%
torch.manual_seed(0)
embedding = nn.Embedding(len(vocab), 32)
ids = torch.tensor(encode("bari"))
one_hot = F.one_hot(ids, len(vocab)).float()

print("shapes:", tuple(ids.shape), "->", tuple(embedding(ids).shape))
print(
    "same result:", torch.allclose(embedding(ids), one_hot @ embedding.weight)
)

# %% [markdown]
# The table starts with random numbers, and backpropagation trains it like any other weights. If two letters are used in
# similar ways, they can get similar embeddings, and then what the network learns about one also applies to the other.
#
# Embeddings work for any input that is a category, such as a product, a user or a country.
#
# ## An MLP language model
#
# Our model follows the design of Bengio and others (2003). It looks up the six tokens of the context, all in the same
# table. It **concatenates** their embeddings, which means that it joins them end to end, so their order is kept. An MLP
# then computes one logit for each token of the vocabulary.
#
# We add a second table, with an embedding for each country. An extra input that controls what a model generates is
# called **conditioning**. It lets one network learn all 16 countries, and share what they have in common.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The MLP reads the embeddings of six letters and a country"}] tags=["hide-input", "slide"]
# @title Draw the model
fig, ax = plt.subplots(figsize=(7, 3.9))
ax.set(xlim=(-0.7, 9.6), ylim=(-0.4, 4.5))
ax.axis("off")
centred = {"ha": "center", "va": "center"}
arrow = {"arrowstyle": "-|>", "color": plots.INK, "shrinkA": 0, "shrinkB": 0}


def draw_box(left, right, level, text, colour):
    style = {"fc": (colour, 0.18), "ec": colour}
    ax.add_patch(
        plt.Rectangle((left, level - 0.25), right - left, 0.5, **style)
    )
    ax.text((left + right) / 2, level, text, **centred)


for i, token in enumerate([*"bologn", "Italy"]):
    ax.text(i, 0, token, size=13, weight="bold", **centred)
    draw_box(i - 0.5, i + 0.5, 2, "32", plots.BLUE if i < 6 else plots.ORANGE)
    for level in [0, 1]:
        ax.annotate("", (i, level + 0.75), (i, level + 0.25), arrowprops=arrow)
draw_box(-0.5, 5.35, 1, "token embedding table", plots.BLUE)
draw_box(5.45, 6.6, 1, "country", plots.ORANGE)
draw_box(1, 5, 3, "MLP: 224-256-512-60", plots.GREEN)
for level in [2, 3]:
    ax.annotate("", (3, level + 0.75), (3, level + 0.25), arrowprops=arrow)
ax.text(3, 4, "a?   e?   i?   o?   ...", size=13, weight="bold", **centred)
notes = ["context and country", "look up", "concatenate", "", "60 logits"]
for level, note in enumerate(notes):
    ax.text(7, level, note, va="center")
plots.show(
    "Six letters and a country are each looked up in a table. Their seven "
    "embeddings are concatenated, and an MLP turns them into 60 logits."
)

# %% [markdown]
# The seven embeddings have 32 numbers each, so the MLP has 224 inputs. Its activation function is GELU, a smooth
# version of ReLU that many language models use. [Chapter 17](17_residual_mlps.ipynb#GELU) looks at it more closely.


# %% slides=[{"show": ["code"], "title": "The language model in PyTorch"}] tags=["slide"]
class LanguageModel(nn.Module):
    def __init__(self, embedding_dim=32):
        super().__init__()
        self.token_embedding = nn.Embedding(len(vocab), embedding_dim)
        self.country_embedding = nn.Embedding(len(countries), embedding_dim)
        self.mlp = nn.Sequential(
            nn.Linear((CONTEXT + 1) * embedding_dim, 256),
            nn.GELU(),
            nn.Linear(256, 512),
            nn.GELU(),
            nn.Linear(512, len(vocab)),
        )

    def forward(self, x, country):
        tokens = self.token_embedding(x).flatten(1)  # (B, 6, 32) -> (B, 192)
        condition = self.country_embedding(country)  # (B, 32)
        return self.mlp(torch.cat([tokens, condition], dim=1))


# %% [markdown]
# The training loop has nothing new. We use AdamW, with a short warm-up and then a linear decay of the learning rate.
# Two details save time: we take each batch by indexing, which is faster than a `DataLoader` for such small examples,
# and `fused=True` selects a faster implementation of the optimizer. The model is small, so we stay on the CPU.


# %%
def train(model, epochs=5, lr=0.008, weight_decay=0.1, verbose=True):
    x, country, y = train_set
    batch_size = 512
    optimizer = torch.optim.AdamW(
        model.parameters(), weight_decay=weight_decay, fused=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        max_lr=lr,
        total_steps=epochs * math.ceil(len(y) / batch_size),
        pct_start=0.05,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    for epoch in range(1, epochs + 1):
        model.train()
        total_loss = 0.0
        for batch in torch.randperm(len(y)).split(batch_size):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x[batch], country[batch]), y[batch])
            loss.backward()
            optimizer.step()
            scheduler.step()
            total_loss += loss.item() * len(batch)
        if verbose:
            print(
                f"epoch {epoch}: train loss ≈ {total_loss / len(y):.3f}, "
                f"valid loss ≈ {token_losses(model, valid_set).mean():.3f}"
            )


torch.manual_seed(0)
model = LanguageModel()
print(f"{sum(p.numel() for p in model.parameters()):,} parameters")
train(model)

# %% [markdown]
# The validation loss is far below the bigram model's. The training loss is even lower: the network already predicts its
# training names clearly better than new ones.
#
# ## Inventing place names
#
# Now it is your turn. Choose a country from the list at the top of the chapter, and run the cell. You can also choose
# the first letters: try `start="san "`, or the beginning of your own name in lower case. Remove the first line to get
# new names every time. `sample` returns a list of strings, so you can also print them.

# %% slides=[{"show": ["figure"], "title": "The network's names are much more convincing"}] tags=["slide"]
torch.manual_seed(0)
names = sample(model, "Italy", start="")

draw_signs(names)
plots.show("Road signs with twelve names that the network made for Italy.")

# %% [markdown]
# These are much more convincing than the bigram model's names. A blue sign is a name that is not in the training set. A
# white sign, if there is one, is an exact copy of a training name. We have not selected or edited any of the samples.
#
# Here are three names for every country. They all come from the same network, and only the country's ID changes.

# %%
torch.manual_seed(0)
names = []
for country in countries:
    names += sample(model, country, n=3)

draw_signs(names, labels=countries)
plots.show(
    "Three generated names for each of the 16 countries. Each row has the "
    "letters and the endings that are typical of its country."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    final_loss = token_losses(model, valid_set).mean()
    seen_loss = token_losses(
        model, [part[:20_000] for part in train_set]
    ).mean()
    claim("validation loss", final_loss, 1.93, 1.98)
    claim("gain over the bigram model", bigram_loss - final_loss, low=0.35)
    claim("generalization gap", final_loss - seen_loss, 0.2, 0.4)

    def bigram_guess(name):
        losses = token_losses(
            bigram, make_examples([(c, name) for c in countries])
        )
        return countries[losses.view(len(countries), -1).sum(1).argmin()]

    typical = [
        bigram_guess(n) == countries[i // 3] for i, n in enumerate(names)
    ]
    claim(
        "samples that are typical of their country", np.mean(typical), low=0.5
    )

# %% [markdown] slides=[{"text": ["The temperature \\tau", "We divide the", "For two tokens", "\\frac{e^{z_a / \\tau}}{e^{z_b"], "title": "The temperature changes the ratios of probabilities"}] tags=["slide"]
# Look at a country whose language you know. Most of its names should look possible, and a few will look wrong. We never
# told the network about vowels, syllables or languages. It learned these patterns because they help to predict the next
# letter.
#
# ## Sampling temperature
#
# The **temperature** $\tau$ controls how random the samples are. We divide the logits by it before the softmax.
# For two tokens with the logits $z_a$ and $z_b$, the ratio of their probabilities is then
#
# $$
# \frac{e^{z_a / \tau}}{e^{z_b / \tau}} = \left(\frac{e^{z_a}}{e^{z_b}}\right)^{1 / \tau} .
# $$
#
# Suppose that one token is 3 times as likely as another at $\tau = 1$. At $\tau = 0.5$ it is 9 times as likely, and at
# $\tau = 2$ only $\sqrt{3}$ times. As $\tau$ approaches 0, we always take the most likely token. That is called
# **greedy decoding**, and it gives the same name every time.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A high temperature moves probability to unlikely tokens"}] tags=["hide-input", "slide"]
# @title Plot the next token's probabilities at three temperatures
with torch.no_grad():
    germany = torch.tensor([countries.index("Germany")])
    logits = model(torch.tensor([encode("...neu")]), germany)[0]
best = logits.topk(10).indices
fig, panels = plt.subplots(1, 3, figsize=(7.6, 2.6), sharey=True)
for ax, temperature in zip(panels, [0.5, 1, 2]):
    p = (logits / temperature).softmax(dim=0)
    ax.bar(range(10), p[best])
    ax.bar(11, 1 - p[best].sum(), color=plots.GREY)
    ticks = list(decode(best).replace(" ", "_"))
    ax.set_xticks([*range(10), 11], [*ticks, "rest"])
    ax.set(title=f"temperature {temperature}", xlabel='token after "neu"')
panels[0].set_ylabel("probability")
plots.show(
    "Probabilities of the token after neu in Germany. A low temperature "
    "favours the most likely token, and a high one favours the unlikely ones."
)

# %% [markdown] slides=[{"text": ["Predict."]}] tags=["slide"]
# The figure shows the ten most likely tokens after "neu" in a German name. The grey bar is the total of the other 50.
# The order of the tokens never changes, but a high temperature moves probability to the unlikely ones.
#
# **Predict.** What will German names look like at a temperature of 0.2? And at 2?

# %% slides=[{"show": ["figure"], "title": "Low temperatures repeat, and high ones make nonsense"}] tags=["slide"]
temperatures = [0.2, 0.5, 0.8, 1.0, 1.5, 2.0]
torch.manual_seed(1)
names = []
for temperature in temperatures:
    names += sample(model, "Germany", n=3, temperature=temperature)

draw_signs(names, labels=[f"temperature {t}" for t in temperatures])
plots.show(
    "German names at six temperatures. They are ordinary and similar at low "
    "temperatures, and hard to pronounce at high ones."
)

# %% [markdown]
# At low temperatures the names use the most common parts again and again, such as "Bad", the German word for "bath". At
# high temperatures the sampler often takes an unlikely letter. The context is then unlike anything in the training set,
# so the next predictions are poor too.
#
# ### Does the model copy its training data?
#
# A model that only repeated its training set would also give convincing names. Reproducing training examples is called
# **memorization**, and we should always check for it. At each temperature we make 100 names for each country. We count
# the copies of training names, and the number of different names.

# %%
torch.manual_seed(0)
copied, distinct = [], []
for temperature in temperatures:
    names = []
    for country in countries:
        names += sample(model, country, n=100, temperature=temperature)
    copied.append(np.mean([name in train_names for name in names]))
    distinct.append(len(set(names)) / len(names))
    print(
        f"temperature {temperature}: copies ≈ {copied[-1]:5.1%}, "
        f"different names ≈ {distinct[-1]:6.1%}"
    )

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("copies at temperature 1", copied[3], 0.01, 0.05)
    claim("more copies at temperature 0.2", copied[0] / copied[3], low=2)
    claim("different names at temperature 0.2", distinct[0], high=0.55)
    claim("different names at temperature 1", distinct[3], low=0.98)

# %% [markdown]
# At a temperature of 1, at least 95% of the samples are not in the training set, and almost all are different. A low
# temperature gives more typical names, but more of them are copies, and many are repeats. So we must choose between
# quality and variety, and a value a little below 1 is a common compromise. Exercise 16.4 shows another way to avoid
# unlikely tokens.
#
# ### Lab: invent a place name
#
# This lab contains the network that we just trained. Choose a country and a temperature, and type the start of a name.
# The bars show the probabilities of the next token, and the signs show twelve finished samples.
#
# **Predict.** Type "san". Will the next token be easier to predict in Italy or in China? Then choose Germany, and
# compare "oberhausen" with "xxxxhausen". Will the network notice that the second cannot be a German name?

# %%
show_lab("names")  # in a notebook, add live=True to use the lab

# %% [markdown]
# <details><summary>What the lab shows</summary>
#
# In Italy, "san" is usually followed by a space, as in "san marco", and otherwise mostly by t, as in "santa". In China,
# many letters are possible, and none has a high probability. The six tokens are the same in both cases, so the whole
# difference comes from the country's embedding.
#
# "oberhausen" and "xxxxhausen" give exactly the same probabilities. The context window holds only the last six tokens,
# "hausen", so the network never sees the letters before them. For the same reason, it cannot know how long a long name
# already is. Some samples therefore go on for too long, although each part of them looks correct.
#
# The temperature changes the heights of the bars, but never their order. Delete your text and move the slider to 0.1:
# the same names now appear several times.
#
# </details>

# %% [markdown]
# ## Perplexity and bits per character
#
# We cannot compare models well by looking at a few samples. A better test is how much probability a model gives to real
# names that it has not seen. Let us look at the loss of each token in one validation name, the German "recklinghausen".
# We also try it with the wrong country.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the loss of each token of one name
example = "recklinghausen"
fig, ax = plt.subplots(figsize=(7, 2.9))
positions, example_losses = np.arange(len(example) + 1), {}
for shift, country in [(-0.2, "Germany"), (0.2, "Japan")]:
    losses = token_losses(model, make_examples([(country, example)]))
    label = f"given {country}: mean loss {losses.mean():.2f}"
    ax.bar(positions + shift, losses, 0.4, label=label)
    example_losses[country] = losses
ax.set_xticks(positions, [*example, "end"], fontsize=12)
ax.set(xlabel="target token", ylabel="loss, $-\\ln p$")
fig.legend(loc="outside upper center", ncols=2)
plots.show(
    "The loss of each token of a German name. It is high for the first letters "
    "and low for the ending. With the wrong country, it is much higher."
)

# %% [markdown] slides=[{"text": ["The mean cross-entropy", "Papers often report", "\\begin{aligned} \\text{bits per", "The perplexity is"], "title": "Perplexity and bits are other forms of the loss"}] tags=["slide"]
# The loss is high at the start, because a name can begin in many ways. It is high again at the h, where the name could
# have continued as "recklingen". Once the network has seen the start of the common ending "hausen", it predicts the
# rest almost perfectly. With the wrong country, the same name has a much higher loss, so the network really uses the
# country's embedding. In exercise 16.5 you will use this to find out where a name is from.
#
# The mean cross-entropy $\mathcal{L}$ over all tokens is measured in nats, because it uses the natural logarithm.
# Papers often report it in two other forms:
#
# $$
# \begin{aligned}
# \text{bits per token} &= \mathcal{L} / \ln 2, \\
# \text{perplexity} &= e^{\mathcal{L}} .
# \end{aligned}
# $$
#
# Our tokens are characters, so the first is also called **bits per character**. It is the number of bits that a
# compression program would need for each character, if it used the model's probabilities.
#
# To understand **perplexity**, imagine a model that always chooses among $k$ equally likely tokens, one of which is
# correct. Its loss is $-\ln(1/k) = \ln k$, so its perplexity is $k$. The perplexity is therefore the number of equally
# likely choices that would be as hard to predict. A perfect model has a perplexity of 1.


# %%
def print_scores(name, loss):
    print(
        f"{name:19} loss ≈ {loss:.3f}, bits ≈ {loss / math.log(2):.2f}, "
        f"perplexity ≈ {math.exp(loss):.2f}"
    )


network_loss = token_losses(model, valid_set).mean()
print_scores("equal probabilities", math.log(len(vocab)))
print_scores("bigram", bigram_loss)
print_scores("network", network_loss)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("a validation name", ("Germany", example) in valid_places)
    right, wrong = example_losses.values()
    claim("loss of the first letters", right[:3].mean(), low=2)
    claim("loss where the ending begins", right[8], low=2)
    claim("loss of the ending", right[-3:].mean(), high=0.2)
    claim("cost of the wrong country", (wrong - right).mean(), low=1)
    claim("perplexity of the network", math.exp(network_loss), 6.5, 7.5)

# %% [markdown] slides=[{"text": ["An embedding has", "Predict."]}] tags=["slide"]
# The network has reduced 60 choices to about 7. No model could reach 1, because the start of a name does not determine
# its end. Compare perplexities only on the same data and with the same tokenizer: a token that is a whole word is much
# harder to predict than a single letter.
#
# ## Visualizing the embeddings
#
# What has the network stored in its two tables? An embedding has 32 dimensions, so we project it onto the two
# directions in which the embeddings differ most. This method is called principal component analysis (PCA), and the
# directions are its *components*. [Chapter 14](14_faster_and_better.ipynb#Going-deeper:-principal-component-analysis)
# explains it, but you do not need the details here. We first scale each embedding to a norm of 1, because rare and
# common tokens can have embeddings of very different sizes.
#
# **Predict.** Which letters will be close together? Which countries?

# %%
alphabet = "abcdefghijklmnopqrstuvwxyzáäéèíóöōüıçłş"
letter_vectors = model.token_embedding.weight.detach()[encode(alphabet)]
country_vectors = model.country_embedding.weight.detach()

letter_points = PCA(2).fit_transform(F.normalize(letter_vectors))
country_points = PCA(2).fit_transform(F.normalize(country_vectors))

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Vowels form a group, and so do related languages"}] tags=["hide-input", "slide"]
# @title Plot the embeddings of the letters and of the countries
vowels = "aeiouáäéèíóöōüı"


def draw_labels(ax, points, labels, size):
    """Write each label at its point, or just above if that place is taken."""
    points = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    placed = []
    for i in points[:, 1].argsort():
        (a, b), half = points[i], 0.0014 * size * len(labels[i])
        while any(
            abs(a - c) < half + h and b < d + 0.055 for c, d, h in placed
        ):
            b += 0.005
        placed.append((a, b, half))
        colour = plots.RED if labels[i] in vowels else plots.BLUE
        ax.text(a, b, labels[i], color=colour, size=size, **centred)
    top = max(b for a, b, half in placed) + 0.06
    ax.set(xlim=(-0.2, 1.2), ylim=(-0.06, top), xticks=[], yticks=[])
    ax.set_xlabel("first component")


fig, (left, right) = plt.subplots(1, 2, figsize=(7.8, 4))
draw_labels(left, letter_points, alphabet, size=13)
draw_labels(right, country_points, countries, size=10)
left.set(ylabel="second component", title="Letters (vowels in orange)")
right.set(title="Countries")
plots.show(
    "Embeddings in two dimensions. The vowels are separate from the "
    "consonants, and countries with related languages tend to be close."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    is_vowel = [letter in vowels for letter in alphabet]
    separation = abs(np.corrcoef(letter_points[:, 0], is_vowel)[0, 1])
    claim("the first component separates the vowels", separation, low=0.8)

    def spread_of(group):
        points = torch.tensor(country_points)[
            [countries.index(c) for c in group]
        ]
        return torch.pdist(points).mean()

    for family in [
        ["Germany", "Netherlands", "Sweden", "United Kingdom"],
        ["Brazil", "Italy", "Spain"],
    ]:
        claim(
            "related languages",
            spread_of(family) / spread_of(countries),
            high=0.8,
        )

# %% [markdown]
# The network has discovered the difference between vowels and consonants: it is the largest difference among the
# letters. Countries with related languages also tend to be close together. Germany, the Netherlands, Sweden and the
# United Kingdom form one group. Brazil, Italy and Spain are also closer to each other than the average pair of
# countries. But two dimensions cannot show all 32, so unrelated countries can look close too. We moved some labels up
# so that they do not overlap. The details also change with the seed.
#
# An embedding is just a vector, so we can also make one for a country that does not exist. We copy the model, and
# replace Italy's embedding with a point on the line between Italy and Japan.

# %%
italy, japan = countries.index("Italy"), countries.index("Japan")
blended = copy.deepcopy(model)
shares = [0, 0.25, 0.5, 0.75, 1]
torch.manual_seed(0)
names = []
for share in shares:
    vector = (
        (1 - share) * country_vectors[italy]  # share = 0 gives Italy
        + share * country_vectors[japan]
    )
    with torch.no_grad():
        blended.country_embedding.weight[italy] = vector
    names += sample(blended, "Italy", n=3, temperature=0.8)

draw_signs(names, labels=[f"{share:.0%} Japan" for share in shares])
plots.show("Names that change from Italian to Japanese in five steps.")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:

    def more_japanese(row):
        as_italian, as_japanese = (
            make_examples([(c, n) for n in row]) for c in ["Italy", "Japan"]
        )
        return (
            token_losses(bigram, as_italian) - token_losses(bigram, as_japanese)
        ).mean()

    claim("the first two rows are Italian", more_japanese(names[:6]), high=0)
    claim("the last two rows are Japanese", more_japanese(names[-6:]), low=0)

# %% [markdown] slides=[{"text": ["We subtract a", "We share out", "\\begin{aligned} p(c \\mid"], "title": "Kneser-Ney smoothing uses shorter contexts too"}] tags=["slide"]
# The style changes from Italian to Japanese. The network never saw the three vectors in the middle, but it still makes
# names from them. Try two other countries.
#
# ## A strong baseline: Kneser-Ney smoothing
#
# Our network beats the bigram model, but that comparison is not fair: the network sees six tokens, and the bigram model
# sees one. A model that counts sequences of $n$ tokens is an **n-gram model** of *order* $n$. Orders 1, 2 and 3 are
# called unigram, bigram and trigram. Such a model assumes that only the last $n - 1$ tokens matter, which is called the
# **Markov assumption**. A 7-gram model for each country gets the same input as our network: six tokens and the country.
#
# Most long contexts are rare, so the smoothing decides how good such a model is. For many years the standard method was
# interpolated **Kneser-Ney smoothing**. It has two ideas.
#
# **Use shorter contexts too.** We subtract a *discount* $D$, between 0 and 1, from every count that is not zero. We
# share out what we have removed according to the predictions of a shorter context. Write $h$ for a context, and $h'$
# for the same context without its oldest token. Suppose that $h$ occurred $N(h)$ times, and was followed by $k$
# different tokens. The token $c$ followed it $N(h, c)$ times. Then
#
# $$
# \begin{aligned}
# p(c \mid h) = {} & \frac{\max(N(h, c) - D,\, 0)}{N(h)} \\
# & + \frac{D k}{N(h)} \, p(c \mid h') .
# \end{aligned}
# $$
#
# We removed $D$ from $k$ counts, and the second term gives back exactly $Dk$, so the probabilities add up to 1. The
# same formula gives $p(c \mid h')$, and so on, down to equal probabilities for all tokens. If $h$ never occurred, we
# simply use $h'$.
#
# For example, suppose that "bolog" occurred twice, both times followed by n, and that $D = 0.9$. Then $N(h) = 2$ and
# $k = 1$. The first term gives n a probability of $1.1 / 2 = 0.55$. The other 0.45 is shared among all the tokens, n
# included, according to the predictions for "olog".
#
# **For a shorter context, count variety.** The shorter context matters most when the longer one is new. So we do not
# count how often $c$ followed $h'$. We count how many *different* tokens came just before the sequence $h'c$. A
# sequence that is frequent only inside one word, such as "aint" in "saint", then gets a small count.
#
# In the code, `counts[h][c]` is $N(h, c)$. A `Counter` is a dictionary in which a missing key has the count 0. Near the
# start of a name, the context begins with a single full stop.


# %%
class KneserNey:
    def __init__(self, names, order):
        self.counts = defaultdict(Counter)
        for name in names:
            text = "." + name + "."
            for i in range(1, len(text)):
                self.counts[text[max(0, i - order + 1) : i]][text[i]] += 1
        # Each different longer sequence adds 1 to the shorter one.
        for length in range(order - 1, 0, -1):
            for context in [h for h in self.counts if len(h) == length]:
                for token in self.counts[context]:
                    self.counts[context[1:]][token] += 1

    def probability(self, context, token, discount):
        p = 1 / len(vocab)
        for start in range(len(context), -1, -1):  # shortest context first
            followers = self.counts.get(context[start:])
            if followers is None:
                break
            kept = max(followers[token] - discount, 0)
            p = (kept + discount * len(followers) * p) / followers.total()
        return p


def count_ngrams(order):
    """Return one Kneser-Ney model for each country."""
    ngrams = {}
    for country in countries:
        names = [name for where, name in train_places if where == country]
        ngrams[country] = KneserNey(names, order)
    return ngrams


def ngram_losses(ngrams, places, discount):
    """Return the cross-entropy of each token, as token_losses does."""
    p = []
    for country, name in places:
        text = "." + name + "."
        for i in range(1, len(text)):
            p.append(ngrams[country].probability(text[:i], text[i], discount))
    return -torch.tensor(p).log()


# %% [markdown] slides=[{"text": ["A 7-gram model", "Predict."]}] tags=["slide"]
# A baseline deserves as much tuning as the model that we hope will win. We choose its order and its discount on the
# validation set.
#
# **Predict.** This model only counts, and it learns nothing from the other countries. How close will it come to the
# network?

# %%
ngram_scores = {}
for order in range(2, CONTEXT + 2):
    ngrams = count_ngrams(order)
    for discount in [0.8, 0.9, 0.95]:
        losses = ngram_losses(ngrams, valid_places, discount)
        ngram_scores[order, discount] = losses.mean().item()

order, discount = min(ngram_scores, key=ngram_scores.get)
ngrams = count_ngrams(order)
print(f"best order {order}, best discount {discount}")
print_scores("Kneser-Ney", ngram_scores[order, discount])
print_scores("network", network_loss)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A well-smoothed n-gram model beats our network"}] tags=["hide-input", "slide"]
# @title Plot the validation loss against the order
by_order = np.reshape(list(ngram_scores.values()), (CONTEXT, -1)).min(axis=1)
fig, ax = plt.subplots(figsize=(6.2, 3.2))
ax.plot(range(2, CONTEXT + 2), by_order, "o-", label="Kneser-Ney")
ax.axhline(network_loss, color=plots.ORANGE, ls="--", label="our network")
ax.set(xlabel="order of the n-gram model", ylabel="validation loss")
ax.grid(axis="y")
ax.legend()
plots.show(
    "The loss of the n-gram model falls as its order rises. At the highest "
    "orders it is below the loss of the network."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for history in [".", ".bolo", ".san gio", ".qqq"]:
        total = sum(ngrams["Italy"].probability(history, c, 0.9) for c in vocab)
        claim("sum of the probabilities", total, 1 - 1e-9, 1 + 1e-9)
    claim("a longer context always helps", np.diff(by_order) < 0)
    claim("lead of the network over order 4", by_order[2] - network_loss, low=0)
    claim("lead of orders 6 and 7", network_loss.item() - by_order[4:], 0, 0.06)

# %% [markdown]
# The n-gram model wins. At the highest orders it has a lower loss than our network, and it needs only about a second to
# train. If we had stopped at the bigram baseline, we would have drawn the wrong conclusion.
#
# Our dataset suits counting. It is small, and many names reuse the same few parts, such as "santa", "-sur-" and "berg".
# A table of counts can use such a part after seeing it once. On large collections of ordinary text, networks are far
# better than n-gram models, because they can use long contexts that have never occurred before.
#
# ## Combining language models
#
# Two models with similar losses can still make very different predictions. Here are the probabilities that our two
# models give to the correct token, for 2,000 validation examples.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot one model's probabilities against the other's
p_network = torch.exp(-token_losses(model, valid_set))
p_ngram = torch.exp(-ngram_losses(ngrams, valid_places, discount))
fig, ax = plt.subplots(figsize=(4.4, 4.1))
ax.scatter(p_ngram[:2000], p_network[:2000], s=7, alpha=0.4, linewidth=0)
ax.axline((0.1, 0.1), (1, 1), color=plots.INK, lw=1)
ax.set(xscale="log", yscale="log", xlim=(1e-4, 1.3), ylim=(1e-4, 1.3))
ax.set(xlabel="probability from Kneser-Ney")
ax.set(ylabel="probability from the network")
plots.show(
    "The two models' probabilities for the correct token. Many points are far "
    "from the diagonal, on both sides."
)

# %% [markdown]
# Many points are far from the diagonal, on both sides. So each model often gives a low probability to a token that the
# other predicts well. Averaging their *probabilities* helps in both cases. If one model says 0.01 and the other 0.39,
# their losses are 4.6 and 0.9, with a mean of about 2.8. But the average probability, 0.2, has a loss of only 1.6.
#
# In language modelling, such an average is called **interpolation**. It is an *ensemble*, as in
# [chapter 12](12_generalization.ipynb#Ensembles). Networks with different seeds also disagree with each other, so we
# train two more. A token's loss is $-\ln p$, so `interpolate` can get each probability back from its loss.

# %%
models = [model]
for seed in [1, 2]:
    torch.manual_seed(seed)
    models.append(LanguageModel())
    train(models[-1], verbose=False)


def interpolate(losses):
    """Average several models' probabilities, and return the new losses."""
    return -torch.stack(losses).neg().exp().mean(dim=0).log()


# %% [markdown] slides=[{"text": ["Predict."]}] tags=["slide"]
# All our choices are now made, so we can score every model on the test set. The tokens of one name are not independent
# of each other. So for the confidence intervals, we add up the losses of each name, and compare the models name by
# name. KN stands for Kneser-Ney.
#
# **Predict.** Each of the three networks loses to the n-gram model. Can their average win?

# %%
test_set = make_examples(test_places)
networks = [token_losses(member, test_set) for member in models]
counting = ngram_losses(ngrams, test_places, discount)
test_losses = {
    "Kneser-Ney": counting,
    "1 network": networks[0],
    "3 networks": interpolate(networks),
    "1 network + KN": interpolate([networks[0], counting]),
    "3 networks + KN": interpolate([interpolate(networks), counting]),
}

lengths = [len(name) + 1 for country, name in test_places]
gaps = {}
for name, losses in test_losses.items():
    print_scores(name, losses.mean())
    by_name = [part.sum().item() for part in (losses - counting).split(lengths)]
    gaps[name] = np.array(by_name) / np.mean(lengths)  # in nats per token

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Three networks together beat the n-gram model"}] tags=["hide-input", "slide"]
# @title Plot each model's difference from Kneser-Ney
intervals = {name: mean_interval(gap) for name, gap in list(gaps.items())[1:]}
fig, ax = plt.subplots(figsize=(6.4, 2.5))
for row, (mean, _, high) in enumerate(intervals.values()):
    ax.errorbar(
        mean, row, xerr=high - mean, fmt="o", color=plots.BLUE, capsize=4
    )
ax.axvline(0, color=plots.INK, lw=1)
ax.set_yticks(range(len(intervals)), list(intervals))
ax.set(ylim=(3.5, -0.5), xlabel="test loss minus Kneser-Ney's, with its 95% CI")
ax.grid(axis="x")
plots.show(
    "One network has a higher test loss than Kneser-Ney, and three networks "
    "have a lower one. Interpolation with Kneser-Ney gives the lowest losses."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    ratio = (p_network / p_ngram)[:2000]
    claim("network over twice as sure", (ratio > 2).float().mean(), low=0.08)
    claim("n-gram over twice as sure", (ratio < 0.5).float().mean(), low=0.08)
    claim("each network loses", [n.mean() > counting.mean() for n in networks])
    claim("one network", intervals["1 network"].mean, 0, 0.04)
    claim("three networks, high end", intervals["3 networks"].high, high=0)
    claim("one network with KN", intervals["1 network + KN"].mean, -0.08, -0.05)
    claim(
        "KN helps more than two more networks, high end",
        mean_interval(gaps["1 network + KN"] - gaps["3 networks"]).high,
        high=0,
    )
    claim(
        "the best", min(gaps, key=lambda n: gaps[n].mean()) == "3 networks + KN"
    )

# %% [markdown]
# Points to the left of the line are better than Kneser-Ney. One network is slightly worse, but three networks
# together clearly win, although they cost far more to train. Adding the n-gram model helps even more than adding two
# networks, because its mistakes differ more from a network's. Bengio and his colleagues also found that interpolation
# with an n-gram model improved their networks.
#
# These intervals cover the choice of test names, but not the seeds. The
# [results page](../book/language_model_results.md) trains ten networks, and reaches the same conclusions. It also
# tries a stronger n-gram model that shares counts between the countries. That model beats one network by more, but it
# still loses to three.
#
# ## From place names to large language models
#
# A large language model also looks up embeddings, computes one logit for each token, is trained with cross-entropy, and
# generates text by sampling. The text that you give it, called the *prompt*, plays the role of our `start`. There are
# three main differences.
#
# - **Tokens.** Its tokens are common words and parts of words, and its vocabulary has tens of thousands of them or
#   more. They are often found by **byte-pair encoding** (exercise 16.6).
# - **Context.** It reads thousands of tokens. Our design cannot do that well, because each position has its own weights
#   in the first layer, so a pattern must be learned again at every position. *Recurrent neural networks* and
#   *transformers* use the same weights at all positions.
# - **Size.** It has billions of parameters and trains on trillions of tokens.
#
# Most of a transformer's parameters are still in MLPs. [Chapter 17](17_residual_mlps.ipynb) builds them.
#
# ## Going deeper: data leakage from overlapping windows
#
# We split the *names* first, and made the windows afterwards. It may seem simpler to make all the windows, and then
# split them at random. But neighbouring windows overlap. If "..bolo → g" goes into the validation set, then
# ".bolog → n" will probably go into the training set, and its context contains the answer.
#
# We can measure how often this happens. For each validation example, we append the target to the context and drop the
# oldest token. Then we look for the result among the training contexts. We leave out the examples that end a name,
# because no window follows them.


# %%
def share_visible(train_x, valid_x, valid_y):
    """How many validation answers are inside a training context?"""
    seen = set(map(tuple, train_x.tolist()))
    following = torch.cat([valid_x[:, 1:], valid_y[:, None]], dim=1)
    following = following[valid_y != token_ids["."]]
    return np.mean([tuple(row) in seen for row in following.tolist()])


all_x = torch.cat([train_set[0], valid_set[0]])
all_y = torch.cat([train_set[2], valid_set[2]])
torch.manual_seed(0)
first, second = torch.randperm(len(all_y)).split(len(train_set[2]))

by_name = share_visible(train_set[0], valid_set[0], valid_set[2])
by_window = share_visible(all_x[first], all_x[second], all_y[second])
print(f"split by name   ≈ {by_name:.1%}")
print(f"split by window ≈ {by_window:.1%}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("visible answers, split by name", by_name, 0.5, 0.65)
    claim("visible answers, split by window", by_window, 0.9, 1)

# %% [markdown] slides=[{"text": ["Write perplexity(p).", "The tensor p", "A model gives", "What is its"]}] tags=["slide"]
# With the split by name, more than half of the sequences also occur in training. That is no leak: different names
# really do share parts, and future names will share them too. With the split by window, almost every answer is visible
# somewhere in the training set.
#
# How much this changes a score depends on the model. Ours is trained to predict only the token after the window. A
# transformer is trained to predict every token *inside* its window too, so it would be trained on the validation
# answers themselves. The safe rule is to split by the unit that will be new when the model is used: by name, by
# document or by patient.
#
# ## Summary
#
# - A language model predicts the next token from a context. This is classification, and the text supplies the labels.
# - An embedding is a learned row of a table. Looking it up is the same as multiplying a one-hot vector by a matrix.
# - A second embedding can condition the output, for example on a country.
# - To generate text, sample a token, append it, and repeat. A low temperature gives more typical text, with less
#   variety and more copies of the training data.
# - Perplexity is $e^{\mathcal{L}}$, and bits per token is $\mathcal{L} / \ln 2$. Measure them on whole texts that the
#   model has not seen.
# - On a small dataset, a well-smoothed n-gram model is a strong baseline. Here it beats one network, loses to an
#   ensemble of three, and improves both when it is interpolated with them.
#
# ## Further reading
#
# - Bengio, Ducharme, Vincent and Jauvin (2003),
#   [A neural probabilistic language model](https://jmlr.org/papers/v3/bengio03a.html). The model of this chapter, with
#   words as its tokens and one tanh hidden layer.
# - Chen and Goodman (1999), *An empirical study of smoothing techniques for language modeling*, Computer Speech and
#   Language 13. It compares many methods, including that of Kneser and Ney (1995), and improves on it.
# - Jurafsky and Martin, [Speech and Language Processing](https://web.stanford.edu/~jurafsky/slp3/). A free textbook,
#   with chapters on n-gram models, embeddings and large language models.
# - Sennrich, Haddow and Birch (2016),
#   [Neural machine translation of rare words with subword units](https://arxiv.org/abs/1508.07909). Byte-pair encoding
#   as a tokenizer.
# - Holtzman, Buys, Du, Forbes and Choi (2020),
#   [The curious case of neural text degeneration](https://arxiv.org/abs/1904.09751). Why the most likely text is dull
#   and repetitive, and nucleus sampling.
# - Karpathy, [makemore](https://github.com/karpathy/makemore). A small program that invents first names, one
#   character at a time.
#
# ## Exercises
#
# ### Exercise 16.1: Perplexity from probabilities (warm-up)
#
# Write `perplexity(p)`. The tensor `p` has shape `(n,)`, and holds the probability that a model gave to the correct
# token at each of `n` positions. Your function must also work for thousands of tokens.
#
# A model gives 0.5 to each of 99 tokens, and $10^{-30}$ to one more. What is its perplexity?


# %% tags=["exercise"]
def perplexity(p):
    return ...  # your code here


check("16.1", perplexity)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The loss is the mean of $-\ln p$, and the perplexity is its exponential. This equals $(p_1 p_2 \cdots p_n)^{-1/n}$,
# but do not compute it in that way: a product of many probabilities underflows to zero.
#
# Without the last token, the perplexity would be 2. That one token almost doubles it. A single confident mistake can
# cost as much as all the other tokens together, which is why smoothing is so important.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def perplexity_solution(p):
    return torch.exp(-p.log().mean())


check("16.1", perplexity_solution)
print(f"{perplexity_solution(torch.tensor([0.5] * 99 + [1e-30])):.2f}")

# %% [markdown]
# ### Exercise 16.2: The probability of a whole name (warm-up)
#
# Write `log_probability(table, ids)` for a bigram model. `table[a, b]` is the probability that token `b` follows token
# `a`. The list `ids` holds the tokens of a name, without any full stop. The full stop has ID 0. Return the natural
# logarithm of the probability that the model generates exactly this name. It must also work for hundreds of tokens.
#
# Which is more probable under the Italian bigram model: "bologna" or "ba"? (Each row of its table is the softmax of a
# row of its logits.)


# %% tags=["exercise"]
def log_probability(table, ids):
    return ...  # your code here


check("16.2", log_probability)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Put a 0 at each end of the list, and add up the logarithms for all neighbouring pairs. The first pair is the
# probability of starting with that letter, and the last pair is the probability of stopping.
#
# The model finds "ba" far more probable. Every token multiplies the probability by a number below 1, so long names
# always have small probabilities. To compare texts of different lengths, we use the loss *per token*.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def log_probability_solution(table, ids):
    return table[[0] + ids, ids + [0]].log().sum()


check("16.2", log_probability_solution)
table = bigram.logits[countries.index("Italy")].softmax(dim=1)
for name in ["bologna", "ba"]:
    print(f"{name}: {log_probability_solution(table, encode(name)):.0f}")

# %% [markdown]
# ### Exercise 16.3: The gradient of an embedding table (core)
#
# An embedding layer computes `E[ids]`, where `E` has shape `(C, d)`. The tensor `ids` holds $B$ contexts of $K$ tokens,
# so it has shape `(B, K)`. In the backward pass the layer receives `upstream`, the gradient of the loss with respect to
# its output, with shape `(B, K, d)`. Without autograd, write `embedding_gradient(ids, upstream, vocab_size)`, which
# returns the gradient with respect to `E`. Which rows of it are zero?


# %% tags=["exercise"]
def embedding_gradient(ids, upstream, vocab_size):
    return ...  # your code here


check("16.3", embedding_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Put the $BK$ one-hot vectors in the rows of a matrix $X$, and the upstream gradients in the rows of $\Delta$. The
# layer computes $XE$, so its gradient is $X^\top \Delta$, as for any linear layer. Row $c$ of this product is the sum
# of the upstream gradients at all the places where token $c$ occurs. `index_add_` computes such sums without building
# $X$.
#
# The row of a token that is not in the batch is zero. So rare tokens get few useful updates, and their embeddings are
# learned less well.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def embedding_gradient_solution(ids, upstream, vocab_size):
    gradient = upstream.new_zeros(vocab_size, upstream.shape[-1])
    return gradient.index_add_(0, ids.flatten(), upstream.flatten(0, 1))


check("16.3", embedding_gradient_solution)

# %% [markdown]
# ### Exercise 16.4: Nucleus sampling (core)
#
# Many unlikely tokens can together have a large probability. **Top-k sampling** avoids them by keeping only the $k$
# most likely tokens. **Nucleus sampling**, or **top-p sampling**, keeps the smallest set of most likely tokens whose
# probabilities add up to at least `top_p`.
#
# Write `nucleus(p, top_p)` for a tensor of probabilities with shape `(n, C)`. In each row, set the other tokens to
# zero, and scale the rest so that they add up to 1. Keep the tokens in their original order. Why might this be better
# than a fixed $k$?


# %% tags=["exercise"]
def nucleus(p, top_p):
    return ...  # your code here


check("16.4", nucleus)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Sort each row from the largest probability to the smallest. A token is needed if the tokens *before* it add up to less
# than `top_p`. This rule always keeps the first token, and it keeps the token that crosses the limit. `scatter` puts
# the values back in their original places.
#
# The number of sensible tokens depends on the context. The code counts the tokens that are kept at the start of a
# German name, and after "nhause". No single $k$ would suit both. To try the method, add one line to `sample`.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def nucleus_solution(p, top_p):
    ranked, ranking = p.sort(dim=1, descending=True)
    needed = ranked.cumsum(dim=1) - ranked < top_p
    kept = torch.zeros_like(p).scatter(1, ranking, ranked * needed)
    return kept / kept.sum(dim=1, keepdim=True)


check("16.4", nucleus_solution)
contexts = torch.tensor([encode("......"), encode("nhause")])
germany = torch.tensor([countries.index("Germany")])
with torch.no_grad():
    p = model(contexts, germany.expand(2)).softmax(dim=1)
sizes = (nucleus_solution(p, 0.9) > 0).sum(dim=1)
print(f"tokens kept: ≈ {sizes[0]} at the start, ≈ {sizes[1]} after nhause")

# %% [markdown]
# ### Exercise 16.5: Which country is this name from? (core)
#
# Our model gives $p(\text{name} \mid \text{country})$. Bayes' rule turns this into a classifier:
#
# $$
# \begin{aligned}
# & p(\text{country} \mid \text{name}) \\
# & \quad \propto p(\text{name} \mid \text{country}) \; p(\text{country}) .
# \end{aligned}
# $$
#
# The sign $\propto$ means "is proportional to". Write `country_probabilities(losses, prior)`. Row $i$ of `losses` holds
# the cross-entropy of each token of one name, given country $i$. The vector `prior` holds the probability of each
# country before we see the name. Return the probability of each country after we see it. Your function must also work
# for long names with high losses. Then try it on the town where you were born. Write its name in lower case, with only
# the characters of our vocabulary. `make_examples` and `token_losses` give you its losses for each country.


# %% tags=["exercise"]
def country_probabilities(losses, prior):
    return ...  # your code here


check("16.5", country_probabilities)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The logarithm of $p(\text{name} \mid \text{country})$ is minus the *sum* of the losses. Add the logarithm of the
# prior. The softmax then takes the exponential and divides by the total, without underflow.
#
# The code classifies 500 validation names, with the same prior for all countries. Random guessing would be correct for
# about 6% of them. The network was never trained to classify names, but it gets most of them correct. A classifier that
# is built in this way is called a *generative classifier*.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def country_probabilities_solution(losses, prior):
    return (prior.log() - losses.sum(dim=1)).softmax(dim=0)


def guess_country(name):
    examples = make_examples([(country, name) for country in countries])
    losses = token_losses(model, examples).view(len(countries), -1)
    prior = torch.ones(len(countries)) / len(countries)
    return countries[country_probabilities_solution(losses, prior).argmax()]


check("16.5", country_probabilities_solution)
correct = [guess_country(name) == where for where, name in valid_places[:500]]
print(f"accuracy ≈ {np.mean(correct):.1%}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["claims", "solution", "hide-cell"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("tokens kept at the start", sizes[0], low=12)
    claim("tokens kept after nhause", sizes[1], high=2)
    claim("accuracy of the generative classifier", np.mean(correct), 0.7, 0.85)

# %% [markdown]
# ### Exercise 16.6: Byte-pair encoding (challenge)
#
# Byte-pair encoding builds a vocabulary from data. It starts with single characters. It finds the most common pair of
# neighbouring tokens, and joins that pair into one new token wherever it occurs. Then it repeats this step.
#
# Write one step, `merge_most_common(words)`. Each word is a list of strings, such as `["b", "er", "g"]`. Count the
# pairs at every position of every word, but not across words. Return the new list of words. Join from left to right, so
# that joining `"a"` and `"a"` turns `["a", "a", "a"]` into `["aa", "a"]`. You may assume that one pair is the most
# common.
#
# Apply 60 steps to the German training names. Which long tokens do you expect?


# %% tags=["exercise"]
def merge_most_common(words):
    return ...  # your code here


check("16.6", merge_most_common)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Count the pairs as tuples, because `("a", "bc")` and `("ab", "c")` are different pairs. Then go through each word.
# When the pair starts at the current position, write the joined token and move on by two places.
#
# The method knows no German, but it finds common parts of German place names, such as "berg" (mountain), "bach"
# (stream) and "dorf" (village). With such tokens a name is shorter, so a context of the same length holds more text.
# The price is a larger embedding table and a larger output layer. Real tokenizers usually start from the 256 possible
# bytes, so they can encode any text.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def merge_most_common_solution(words):
    pairs = Counter(pair for word in words for pair in zip(word, word[1:]))
    best = max(pairs, key=pairs.get)
    new_words = []
    for word in words:
        new_word, i = [], 0
        while i < len(word):
            step = 2 if tuple(word[i : i + 2]) == best else 1
            new_word.append("".join(word[i : i + step]))
            i += step
        new_words.append(new_word)
    return new_words


check("16.6", merge_most_common_solution)
words = [list(name) for where, name in train_places if where == "Germany"]
for _ in range(60):
    words = merge_most_common_solution(words)
print(sorted({token for word in words for token in word if len(token) >= 4}))
