# %% [markdown] slides=[{"text": ["A paper trains", "Can you still", "You can.", "You compute the"], "title": "Can a batch be larger than the memory?"}] tags=["slide"]
# # Gradient accumulation
#
# A paper trains its model with a batch size of 8,192, but your computer runs out of memory above 1,024. Can you still
# follow the paper, and reach the same weights?
#
# You can. You compute the gradient in eight parts, and add the parts before each update. We first write this loop and
# check that it is exact. Then we measure how much memory it saves, and see what else changes when the batch size
# changes. At the end we give the parts to separate processes, which is how large models are trained on many GPUs.
#
# **You will be able to** write a training loop with gradient accumulation, and test it; keep it exact with class
# weights and ignored targets; adjust the learning rate when the batch size changes; and train on two processes with
# `torchrun`.
#
# **Builds on** [chapter 4](04_autograd.ipynb) for `backward`, [chapter 5](05_loss_functions.ipynb) for reductions,
# [chapter 6](06_training_in_pytorch.ipynb) for the training loop and [chapter 8](08_spambase.ipynb) for the data.
# **Time:** about 75 minutes to read, about a minute to run. The "Going deeper" sections add about 10 minutes, and the
# exercises about 90.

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

# %% [markdown]
# We use the Spambase e-mails and a 57-30-10-2 network. The course's helper `mlp(SIZES, seed=0)` builds that network as
# an `nn.Sequential` of `nn.Linear` and `nn.ReLU` layers, like those that you wrote in chapter 6. The same seed always
# gives the same initial weights.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn, optim
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader, TensorDataset

from mlpcourse import check, difference, fit, fit_many, mlp, plots, spambase

plots.use_style()
device = "cuda" if torch.cuda.is_available() else "cpu"
spam = spambase()
train, valid, test = spam.train, spam.valid, spam.test
SIZES = [57, 30, 10, 2]
loss_fn = nn.CrossEntropyLoss()
print(len(train.y), "training examples")

# %% [markdown] slides=[{"text": ["Take a mini-batch", "\\mathcal{L} = \\frac{1}{B}", "Therefore", "\\nabla \\mathcal{L} ="], "title": "A batch's gradient is a weighted sum over micro-batches"}] tags=["slide"]
# ## Splitting a batch into micro-batches
#
# Take a mini-batch of $B$ examples, and split it into $K$ smaller parts, called **micro-batches**. Micro-batch $k$ is a
# set $M_k$ of $B_k$ examples. The sizes do not have to be equal. With $\ell_i$ for the loss of example $i$, the mean
# loss of one micro-batch is
#
# $$
# \mathcal{L}_k = \frac{1}{B_k} \sum_{i \in M_k} \ell_i .
# $$
#
# Each example is in exactly one micro-batch. So we can add up the losses of the whole batch one micro-batch at a time,
# and the sum for micro-batch $k$ is $B_k \mathcal{L}_k$:
#
# $$
# \mathcal{L} = \frac{1}{B} \sum_{k=1}^{K} \sum_{i \in M_k} \ell_i = \sum_{k=1}^{K} \frac{B_k}{B}\, \mathcal{L}_k .
# $$
#
# The gradient of a sum is the sum of the gradients, and the fractions $B_k / B$ are constants. Therefore
#
# $$
# \nabla \mathcal{L} = \sum_{k=1}^{K} \frac{B_k}{B}\, \nabla \mathcal{L}_k .
# $$
#
# Computing this sum one term at a time is called **gradient accumulation**. The number $B$ of examples in one update is
# the **effective batch size**, or global batch size. In many libraries, $K$ is named
# `gradient_accumulation_steps`.
#
# PyTorch does the adding for us, because `backward` [adds to `.grad`](04_autograd.ipynb#Why-gradients-must-be-cleared).
# We only have to multiply each loss by its fraction of the batch, and not call `zero_grad` between the micro-batches.
# Let us compare the result with the gradient of the whole batch.


# %%
def gradient_of(model):
    """All the gradients in the model, as one vector."""
    return parameters_to_vector(p.grad for p in model.parameters())


def batch_gradient(model, loss_fn, x, y):
    model.zero_grad()
    loss_fn(model(x), y).backward()
    return gradient_of(model)


def accumulated_gradient(model, loss_fn, x, y, micro_size):
    model.zero_grad()
    for x_k, y_k in zip(x.split(micro_size), y.split(micro_size)):
        loss = loss_fn(model(x_k), y_k)
        (loss * len(y_k) / len(y)).backward()  # adds to .grad
    return gradient_of(model)


def relative_error(result, reference):
    return ((result - reference).norm() / reference.norm()).item()


errors = {}
for dtype in (torch.float32, torch.float64):
    model = mlp(SIZES, seed=0).to(dtype)
    x, y = train.x[:250].to(dtype), train.y[:250]  # 64 + 64 + 64 + 58 examples
    accumulated = accumulated_gradient(model, loss_fn, x, y, micro_size=64)
    whole = batch_gradient(model, loss_fn, x, y)
    errors[dtype] = relative_error(accumulated, whole)
    print(f"{dtype}: relative error ≈ {errors[dtype]:.0e}")

# %% [markdown] slides=[{"text": ["The weights do", "The loss is", "The loss of"], "title": "Accumulation is exact under three conditions"}] tags=["slide"]
# The two gradients agree. The error is not exactly zero, because a floating-point sum depends slightly on the order of
# its terms. We know that it is only rounding because it is far smaller in float64. A mistake in the formula would give
# the same error in both types. You can test any accumulation code in this way: use float64 and micro-batches of unequal
# size, and compare with one large batch.
#
# The proof used three conditions, and we return to the last two later in the chapter:
#
# 1. The weights do not change until all $K$ terms have been added.
# 2. The loss is a sum over examples, divided by the number of examples.
# 3. The loss of an example does not depend on the other examples in its batch.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("error in float32", errors[torch.float32], high=1e-5)
    claim("error in float64", errors[torch.float64], high=1e-14)

# %% [markdown]
# ## The training loop with accumulation
#
# The safest way to write the loop is to load the whole batch first, and split it afterwards. Then we know $B$ before
# the first `backward`, and the short batch at the end of an epoch needs no special code. The whole batch stays in main
# memory, and only one micro-batch at a time moves to the device.


# %% slides=[{"show": ["code"], "text": ["The inner loop"], "title": "The training loop with accumulation"}] tags=["slide"]
def train_one_epoch(model, train_loader, optimizer, micro_size):
    model.train()
    total_loss = 0.0
    for x, y in train_loader:
        optimizer.zero_grad()
        for x_k, y_k in zip(x.split(micro_size), y.split(micro_size)):
            x_k, y_k = x_k.to(device), y_k.to(device)
            loss = loss_fn(model(x_k), y_k)
            (loss * len(y_k) / len(y)).backward()
            total_loss += loss.item() * len(y_k)
        optimizer.step()
    return total_loss / len(train_loader.dataset)


# %% [markdown] slides=[{"text": ["We now train", "The first run", "Predict."]}] tags=["slide"]
# The inner loop is the only new part. Everything that should happen once for each update stays outside it, beside
# `optimizer.step()`. This includes gradient clipping (exercise 9.4) and the learning-rate scheduler
# ([chapter 10](10_learning_rate_decay.ipynb#When-to-step-the-scheduler)).
#
# We now train the same network twice with Adam, on the same batches of 400. The first run takes each batch in one
# pass, and the second takes it in micro-batches of 100.
#
# **Predict.** Adam does more with a gradient than SGD does: it also keeps averages of earlier gradients. Will the two
# runs still end with the same weights?


# %% slides=[{"show": ["output"], "text": ["The optimizer sees"], "title": "Both runs end with the same weights"}] tags=["slide"]
def weights_of(model):
    return parameters_to_vector(model.parameters()).detach().cpu()


train_set = TensorDataset(train.x.double(), train.y)
train_loader = DataLoader(train_set, batch_size=400, shuffle=True)

final_weights = {}
for micro_size in (400, 100):
    print(f"micro-batches of {micro_size}")
    torch.manual_seed(0)  # the same shuffles in both runs
    model = mlp(SIZES, seed=0).double().to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(1, 4):
        loss = train_one_epoch(model, train_loader, optimizer, micro_size)
        print(f"  epoch {epoch}: training loss ≈ {loss:.6f}")
    final_weights[micro_size] = weights_of(model)

error = relative_error(final_weights[100], final_weights[400])
print(f"relative error of the final weights ≈ {error:.0e}")

# %% [markdown]
# The losses are the same in every epoch, and the final weights differ only by rounding. The optimizer sees only the
# finished sum in `.grad`, so it makes the same update in both runs. This is true for SGD, Adam and the other optimizers
# in this book.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("error of the final weights", error, high=1e-10)
    claim("training loss in the last epoch", loss, 0.1, 0.4)

# %% [markdown]
# ## Batch size and memory
#
# Why does a large batch need so much memory? To compute the gradient of a layer's weights, the backward pass needs that
# layer's inputs ([chapter 3](03_backpropagation.ipynb#Gradients-for-the-weights-and-biases)). So the forward pass
# stores the activations of every layer, for every example, until `backward` has used them. The weights and their
# gradients have a fixed size, but the activations grow in proportion to the batch size.
#
# To see this we need a larger network, so we use 784-256-256-256-256-10 with random inputs. The folded cell defines
# `measure_memory`. It runs one of our gradient functions on that network, and returns the megabytes (MB) in use at each
# moment. It counts only new tensors, so it leaves out the weights and the data. On a GPU, you can get the peak directly
# from `torch.cuda.max_memory_allocated()`.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Define measure_memory, with PyTorch's profiler
import gc
import json
import os
import tempfile
from pathlib import Path

from torch.profiler import ProfilerActivity, profile

os.environ["KINETO_LOG_LEVEL"] = "6"  # silences the profiler's own log
BIG = [784, 256, 256, 256, 256, 10]
torch.manual_seed(0)
big_x, big_y = torch.rand(8192, 784), torch.randint(10, (8192,))


def memory_trace(work):
    """The MB held by new tensors, after each allocation or release."""
    gc.collect()  # so that no older tensor is released while we measure
    with profile(
        activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True
    ) as profiler:
        work()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(path))
        events = json.loads(path.read_bytes())["traceEvents"]
    changes = [
        e["args"]["Bytes"] for e in events if e.get("name") == "[memory]"
    ]
    return np.cumsum([0, *changes]) / 1e6


def measure_memory(compute_gradient, batch_size, sizes=BIG, **options):
    model, x, y = mlp(sizes, seed=0), big_x[:batch_size], big_y[:batch_size]

    def work():
        compute_gradient(model, loss_fn, x, y, **options)
        model.zero_grad()

    return memory_trace(work)


known_size = memory_trace(lambda: torch.zeros(1_000_000)).max()
print(f"a test of the method: a million float32 numbers take {known_size} MB")

# %% [markdown]
# We measure one large batch, accumulation, and a third version that looks similar. It adds up the losses of the
# micro-batches, and then calls `backward` once. Its gradient is also correct.
#
# **Predict.** With 8,192 examples in micro-batches of 1,024, will the third version save as much memory as
# accumulation?


# %% slides=[{"lines": ["def summed_loss_gradient(model, loss_fn,", "return gradient_of(model)"], "text": ["With 8,192 examples"]}] tags=["slide"]
def summed_loss_gradient(model, loss_fn, x, y, micro_size):
    model.zero_grad()
    loss = 0
    for x_k, y_k in zip(x.split(micro_size), y.split(micro_size)):
        loss = loss + loss_fn(model(x_k), y_k) * len(y_k) / len(y)
    loss.backward()
    return gradient_of(model)


memory = {}
for batch_size in (1024, 2048, 4096, 8192):
    whole = measure_memory(batch_gradient, batch_size)
    summed = measure_memory(summed_loss_gradient, batch_size, micro_size=1024)
    parts = measure_memory(accumulated_gradient, batch_size, micro_size=1024)
    memory[batch_size] = whole, summed, parts

print("peak memory for 8,192 examples")
print(f"  one batch    ≈ {whole.max():4.1f} MB")
print(f"  summed loss  ≈ {summed.max():4.1f} MB")
print(f"  accumulation ≈ {parts.max():4.1f} MB")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Only accumulation keeps the peak memory low"}] tags=["hide-input", "slide"]
# @title Plot the memory over time, and its peak for each batch size
fig, (left, right) = plt.subplots(
    1, 2, figsize=(7.8, 3.5), sharey=True, width_ratios=(3, 2)
)
peaks = np.array([[trace.max() for trace in row] for row in memory.values()])
names = ("one batch", "summed loss, one backward", "accumulation")
for i, (style, marker) in enumerate(zip(("-", "--", "-"), "o^s")):
    trace = memory[8192][i]
    progress = np.linspace(0, 100, len(trace))
    left.step(progress, trace, where="post", ls=style, lw=1.3)
    right.plot(list(memory), peaks[:, i], marker, ls=style, label=names[i])
left.set(xlabel="allocations and releases so far (%)", ylabel="memory (MB)")
left.set(title="during one batch of 8,192", ylim=(0, None))
right.set(xlabel="batch size", title="at the peak", xticks=[1024, 4096, 8192])
fig.legend(loc="outside upper center", ncols=3)
plots.show(
    "Left: memory rises to one high peak for a whole batch, and to eight low "
    "peaks with accumulation. Right: the peak grows with the batch size, "
    "except with accumulation."
)

# %% [markdown]
# In the left panel, the memory of one large batch rises during the forward pass and falls during the backward pass.
# Accumulation repeats this eight times with much lower peaks, because each `backward` frees the activations of its
# micro-batch. The summed loss keeps the activations of all eight micro-batches until its single `backward`, so it loses
# most of the saving.
#
# The right panel shows the purpose of the method. With accumulation, the peak depends on the size of the micro-batch,
# and hardly at all on the size of the batch. Our numbers are small, but a network for images or text can store hundreds
# of megabytes for each example. Then a few dozen examples fill a GPU.
#
# Accumulation does not save time, because every example still needs a forward and a backward pass. It also does not
# shrink the weights, their gradients or the optimizer's state. Two other ways to save memory are mixed precision
# ([chapter 14](14_faster_and_better.ipynb#Mixed-precision)) and **activation checkpointing**
# (`torch.utils.checkpoint`), which stores only some activations and computes the others again during the backward pass.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("MB in a million floats", known_size, 4, 4)
    claim("peak MB, 1,024 examples", peaks[0, 0], 6, 8)
    claim("peak MB, 8,192 examples", peaks[-1, 0], 48, 54)
    claim("peak MB, summed loss", peaks[-1, 1], 33, 40)
    claim("peak MB, accumulation, any batch size", peaks[:, 2], 6, 9)

# %% [markdown]
# ## Batch size and gradient noise
#
# We can now afford any batch size. What do we gain from a large one?
#
# Write $\mathbf{g}_i = \nabla \ell_i$ for the gradient of example $i$, with all the parameters in one long vector. The
# mean over all $n$ training examples is the **full-batch gradient** $\mathbf{g}$. The mean over a random mini-batch is
# an estimate of it, which we write $\hat{\mathbf{g}}$. Our Spambase network is small, so we can store the gradient of
# every example, and then average any batches that we like.


# %%
def per_example_gradients(model):
    gradients = []
    for x, y in zip(train.x.split(1), train.y.split(1)):
        gradients.append(batch_gradient(model, loss_fn, x, y))
    return torch.stack(gradients)


initial_gradients = per_example_gradients(mlp(SIZES, seed=0))
print("examples, parameters:", tuple(initial_gradients.shape))

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Larger batches give less noisy gradients"}] tags=["hide-input", "slide"]
# @title Plot two entries of the gradient for many random batches
torch.manual_seed(0)
last_layer = initial_gradients[:, -22:-12]  # the weights into the first logit
pair = last_layer[:, last_layer.mean(0).abs().topk(2).indices]
fig, panels = plt.subplots(1, 3, figsize=(7.6, 2.9), sharex=True, sharey=True)
clouds = {}
for ax, size in zip(panels, (4, 32, 256)):
    clouds[size] = pair[torch.randint(len(pair), (300, size))].mean(1)
    ax.axhline(0, color=plots.GREY, linewidth=0.6)
    ax.axvline(0, color=plots.GREY, linewidth=0.6)
    ax.scatter(*clouds[size].T, s=9, alpha=0.45, lw=0, label="one mini-batch")
    cross = {"color": plots.ORANGE, "edgecolor": plots.INK, "lw": 0.6}
    ax.scatter(*pair.mean(0), s=55, marker="X", label="full batch", **cross)
    ax.set(title=f"batch size {size}", xlabel="gradient of one weight")
panels[0].set_ylabel("gradient of another weight")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
plots.show(
    "Three clouds of mini-batch gradients, each centred on the full-batch "
    "gradient. Larger batches give a smaller cloud."
)

# %% [markdown] slides=[{"text": ["The mean over all", "The mean over a random", "Let \\mathbf{e}_i =", "\\hat{\\mathbf{g}} - \\mathbf{g} \\rVert^2 = \\frac{S}{B}", "So we need"], "title": "Gradient noise falls with the square root of the batch size"}] tags=["slide"]
# Each dot shows two entries of the gradient of one random batch. All three clouds are centred on the full-batch
# gradient, so a mini-batch gradient is correct on average: it is an unbiased estimate. The random error around that
# centre is the **gradient noise**. With a batch size of 4, many dots are on the other side of a grey line from the
# cross. Those batches have the wrong sign for that weight, and would move it in the wrong direction.
#
# We can work out how fast the noise shrinks. Let $\mathbf{e}_i = \mathbf{g}_i - \mathbf{g}$ be the error of one
# example's gradient, and let $S$ be the mean of $\lVert \mathbf{e}_i \rVert^2$ over the training set. The error of a
# batch is the mean of $B$ such errors. When we square it, we get one dot product for each pair of examples. With
# $\mathbb{E}$ for the average over random batches,
#
# $$
# \mathbb{E}\,\lVert \hat{\mathbf{g}} - \mathbf{g} \rVert^2
# = \frac{1}{B^2} \sum_{i, j} \mathbb{E}[\mathbf{e}_i \cdot \mathbf{e}_j] .
# $$
#
# Suppose that the examples are drawn independently. Then for $i \ne j$, the average of the product is the product of
# the averages, which are zero. Only the $B$ terms with $i = j$ remain, and each of them equals $S$:
#
# $$
# \mathbb{E}\,\lVert \hat{\mathbf{g}} - \mathbf{g} \rVert^2 = \frac{S}{B} .
# $$
#
# The typical error is the square root of this, $\sqrt{S/B}$. So we need four times as many examples to halve the noise.
# Let us check the formula.


# %%
def typical_error(gradients, batch_size, draws=200):
    """The root mean square of the errors of random batches."""
    g, total = gradients.mean(0), 0.0
    for _ in range(draws):
        batch = torch.randint(len(gradients), (batch_size,))
        total += (gradients[batch].mean(0) - g).square().sum().item()
    return (total / draws) ** 0.5


torch.manual_seed(0)
# S is the sum of the variances of the gradient's entries.
S = initial_gradients.var(dim=0, correction=0).sum().item()
noise = {}
for B in (16, 64, 256):
    noise[B] = typical_error(initial_gradients, B)
    formula = (S / B) ** 0.5
    print(f"B = {B:3}: measured ≈ {noise[B]:.3f}, formula ≈ {formula:.3f}")

# %% [markdown]
# The measurements match the formula. Each line costs four times as much computation as the line above, and has only
# half the noise. So a larger batch gives a more accurate gradient, but each added example helps less.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    ratios = [value / (S / size) ** 0.5 for size, value in noise.items()]
    claim("measured noise / formula", ratios, 0.88, 1.12)
    for cloud in clouds.values():
        offset = (cloud.mean(0) - pair.mean(0)) / cloud.std(0)
        claim("a cloud's offset, in standard deviations", offset, -0.25, 0.25)
    wrong_sign = (clouds[4] * pair.mean(0) < 0).any(1).float().mean()
    claim("batches of 4 with a wrong sign", wrong_sign, 0.1, 0.6)

# %% [markdown] slides=[{"text": ["Compare K small", "\\begin{aligned} \\text{small:} \\quad", "This is the"], "title": "The linear scaling rule"}] tags=["slide"]
# ## The linear scaling rule
#
# If you make the batch $K$ times larger, an epoch has $K$ times fewer updates. How should the learning rate change?
# Compare $K$ small SGD updates at learning rate $\eta$ with one large update at learning rate $\eta'$, on the same
# examples. They change the parameters $\boldsymbol{\theta}$ by
#
# $$
# \begin{aligned}
# \text{small:} \quad & -\eta \sum_{k=1}^{K} \nabla \mathcal{L}_k(\boldsymbol{\theta}_{k-1}) , \\
# \text{large:} \quad & -\frac{\eta'}{K} \sum_{k=1}^{K} \nabla \mathcal{L}_k(\boldsymbol{\theta}_0) .
# \end{aligned}
# $$
#
# The small updates compute each gradient at the latest parameters, and the large update computes them all at
# $\boldsymbol{\theta}_0$. If the gradients change little over that distance, the two changes agree when
# $\eta' = K\eta$. This is the **linear scaling rule**: when you multiply the batch size by $K$, multiply SGD's learning
# rate by $K$ too. It cannot hold for every $K$, because a very long step goes past the minimum even if its gradient is
# exact.
#
# To test the rule we need hundreds of training runs. The course's `fit_many` runs the loop that we wrote above for many
# models at once, and `fit` runs it for one. Our comparisons follow this procedure:
#
# 1. Train five seeds at each of several learning rates, for ten epochs. This is called a **sweep**.
# 2. Choose the learning rate with the lowest mean validation loss.
# 3. Train 20 new seeds at that learning rate, and score them on the test set.


# %%
@torch.no_grad()  # like `with torch.no_grad():` around the whole function
def losses_on(split, models):
    losses = [loss_fn(model(split.x), split.y).item() for model in models]
    return np.where(np.isnan(losses), np.inf, losses)  # NaN: the run diverged


def sweep(lrs, trainer=fit_many, n_seeds=5, **options):
    """The mean validation loss over the seeds, at each learning rate."""
    models = [mlp(SIZES, seed=seed) for _ in lrs for seed in range(n_seeds)]
    trainer(models, train, lr=lrs.repeat(n_seeds), epochs=10, seed=0, **options)
    return losses_on(valid, models).reshape(len(lrs), n_seeds).mean(axis=1)


def final_losses(lr, trainer=fit_many, n_seeds=20, **options):
    """The test losses of new seeds, at one learning rate."""
    models = [mlp(SIZES, seed=seed) for seed in range(100, 100 + n_seeds)]
    trainer(models, train, lr=[lr] * n_seeds, epochs=10, seed=100, **options)
    return losses_on(test, models)


# %% [markdown] slides=[{"text": ["We sweep the", "The largest is", "Predict."]}] tags=["slide"]
# We sweep the learning rate for five batch sizes. The largest is the whole training set. We do not need to accumulate
# here, because we know that it would give the same weights.
#
# **Predict.** Up to what batch size will the best learning rate grow in proportion to it?

# %%
lrs = 2.0 ** np.arange(-8, 4)  # from 1/256 to 8
batch_sizes = [16, 64, 256, 1024, 2524]
curves, best_lr = {}, {}
for B in batch_sizes:
    curves[B] = sweep(lrs, batch_size=B, optimizer=optim.SGD)
    best_lr[B] = lrs[curves[B].argmin()]
    print(f"batch size {B:4}: best learning rate ≈ {best_lr[B]:.3f}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The best learning rate grows with the batch, up to a limit"}] tags=["hide-input", "slide"]
# @title Plot the sweeps against the learning rate, and against its ratio to B
fig, (left, right) = plt.subplots(1, 2, figsize=(7.8, 3.7), sharey=True)
for (size, curve), marker in zip(curves.items(), "o^sDv"):
    style = {"marker": marker, "markersize": 4, "linewidth": 1.3}
    left.loglog(lrs, curve.clip(max=10), label=f"{size:,}", **style)
    right.loglog(lrs / size, curve.clip(max=10), **style)
left.set(xlabel=r"learning rate $\eta$", ylabel="validation loss")
ticks = [0.15, 0.2, 0.3, 0.5, 0.7]
left.set_yticks(ticks, ticks)
left.set_yticks([], minor=True)
right.set(xlabel=r"learning rate / batch size, $\eta / B$")
right.set(xlim=(2e-5, 0.1), ylim=(0.135, 0.8))
fig.legend(loc="outside upper center", ncols=5, title="batch size $B$")
plots.show(
    "Left: validation loss against the learning rate. Larger batches have "
    "their minimum further right. Right: against the learning rate divided by "
    "the batch size, the curves agree until the learning rate is too large."
)

# %% [markdown]
# In the left panel, larger batches have their lowest loss at larger learning rates. The right panel shows the same
# curves against $\eta / B$. There the falling parts of the curves lie on top of each other, as the rule predicts.
#
# The left panel also shows where the rule ends. At its right edge, training fails for every batch size. There is a
# largest stable learning rate, and a more accurate gradient does not remove this limit.
# [Chapter 10](10_learning_rate_decay.ipynb#The-largest-stable-learning-rate) explains it. With the whole training set
# as one batch, the rule asks for a learning rate above the limit.
#
# Here is the practical question. You have tuned the learning rate for a batch size of 16, and now you use a larger
# batch. You can keep the learning rate, scale it by the rule, or tune it again. We try all three. To compare two
# methods, we subtract their test losses seed by seed, and print the mean difference with its 95% confidence interval
# (CI).

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    chosen = np.array(list(best_lr.values()))
    claim("every best learning rate is inside the sweep", chosen, 2**-7, 4)
    claim("best learning rate, 256 over 16", chosen[2] / chosen[0], 8, 32)
    claim("best learning rate, 64 over 16", chosen[1] / chosen[0], 2, 8)
    claim(
        "full batch, best / rule", chosen[4] / chosen[0] * 16 / 2524, high=0.6
    )
    claim("the rule's full-batch learning rate", chosen[0] * 2524 / 16, low=4)
    claim("same ratio, 64 over 16", curves[64][2:6] / curves[16][:4], 0.85, 1.2)
    claim(
        "same ratio, 256 over 16", curves[256][4:8] / curves[16][:4], 0.8, 1.3
    )
    claim("loss at the right edge", [c[-1] for c in curves.values()], low=0.5)


# %%
def report(name, a, b):
    mean, low, high = difference(a, b)
    print(f"{name} ≈ {mean:+.3f} (95% CI ≈ {low:+.3f} to ≈ {high:+.3f})")


kept, scaled, tuned = {}, {}, {}
for B in batch_sizes:
    options = {"batch_size": B, "optimizer": optim.SGD}
    kept[B] = final_losses(best_lr[16], **options)
    scaled[B] = final_losses(best_lr[16] * B / 16, **options)
    tuned[B] = final_losses(best_lr[B], **options)

print("increase in test loss, compared with batch size 16")
report("  batch size  256, kept  ", kept[256], kept[16])
report("  batch size  256, scaled", scaled[256], kept[16])
report("  batch size 2524, tuned ", tuned[2524], kept[16])

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "If you enlarge the batch, scale the learning rate too"}] tags=["hide-input", "slide"]
# @title Plot the test loss against the batch size
fig, ax = plt.subplots()
for name, result, marker, style in (
    ("learning rate kept", kept, "o", "-"),
    ("scaled by the rule", scaled, "^", "--"),
    ("tuned again", tuned, "s", ":"),
):
    runs = np.array(list(result.values())).T.clip(max=10)
    plots.band(runs, x=batch_sizes, label=name, marker=marker, ls=style, ax=ax)
ax.set(xscale="log", yscale="log", ylim=(0.11, 1))
ax.set(xlabel="batch size", ylabel="test loss after ten epochs")
ax.set_xticks(batch_sizes, [f"{size:,}" for size in batch_sizes])
ax.set_yticks([*ticks, 1], [*ticks, 1])
ax.minorticks_off()
ax.legend(loc="upper left")
plots.show(
    "Test loss against batch size. It rises immediately if the learning rate "
    "is kept, and only for the largest batches if it is scaled."
)

# %% [markdown]
# Each line is the median of the 20 seeds, and its band runs from the best seed to the worst. If we keep the learning
# rate, the loss soon becomes much worse, because the network gets fewer updates of the same small size. This is what
# happens if you use accumulation to enlarge the batch and change nothing else.
#
# If we scale the learning rate, a batch that is 16 times larger gives almost the same loss. For the full batch, the
# scaled learning rate fails. Tuning is much better there, but ten updates still do not reach the loss of the small
# batches. The largest batch size that still works as well as small ones, in the same number of epochs, is often
# called the **critical batch size**.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("256, kept", difference(kept[256], kept[16]).low, low=0.04)
    claim("256, scaled", difference(scaled[256], kept[16]).mean, -0.004, 0.012)
    claim("full batch, tuned", difference(tuned[2524], kept[16]).low, low=0)
    claim("full batch, tuned, median", np.median(tuned[2524]), high=0.3)
    claim("full batch, scaled, median", np.median(scaled[2524]), low=0.5)

# %% [markdown] slides=[{"text": ["With c_i for", "\\mathcal{L} = \\frac{1}{D}", "So the general"], "title": "With class weights, divide by the total weight"}] tags=["slide"]
# ## Class weights and ignored targets
#
# The second condition of our proof was that the loss divides by the number of examples. Two common options of
# `nn.CrossEntropyLoss` change that. The first is class weights (`weight=`), which make the examples of some classes
# count more. They are used when a class is rare, or when its mistakes cost more. With $c_i$ for the weight of the class
# of example $i$, PyTorch computes
#
# $$
# \mathcal{L} = \frac{1}{D} \sum_i c_i\, \ell_i , \qquad D = \sum_i c_i .
# $$
#
# The second is **ignored targets**. The loss skips every example whose label is `-100` (`ignore_index=`). This is how
# missing labels are handled, and also the padding that makes texts equally long. Such an example has $c_i = 0$.
#
# To keep accumulation exact, we must divide by the $D$ of the whole batch. It depends only on the labels, so we can
# compute it before the first forward pass. Then
#
# $$
# \nabla \mathcal{L} = \sum_{k=1}^{K} \nabla \Bigl( \frac{1}{D} \sum_{i \in M_k} c_i\, \ell_i \Bigr) .
# $$
#
# The inner sum is what `reduction="sum"` returns. So the general rule is to take the sum of the losses in each
# micro-batch, and divide it by the total weight of the whole batch. We test this, and also our earlier function, which
# still uses $B_k / B$.


# %%
def weighted_gradient(model, weight, x, y, micro_size):
    sum_loss_fn = nn.CrossEntropyLoss(weight=weight, reduction="sum")
    total_weight = weight[y[y != -100]].sum()
    model.zero_grad()
    for x_k, y_k in zip(x.split(micro_size), y.split(micro_size)):
        (sum_loss_fn(model(x_k), y_k) / total_weight).backward()
    return gradient_of(model)


def errors_with(name, weight, y):
    model, x = mlp(SIZES, seed=0).double(), train.x[:250].double()
    weighted_loss_fn = nn.CrossEntropyLoss(weight=weight)
    whole = batch_gradient(model, weighted_loss_fn, x, y)
    new = relative_error(weighted_gradient(model, weight, x, y, 4), whole)
    old = accumulated_gradient(model, weighted_loss_fn, x, y, 4)
    old = relative_error(old, whole)
    print(f"{name}: error ≈ {new:.0e} with D, and ≈ {old:.1%} with B_k / B")
    return new, old


y = train.y[:250].clone()
weighted = errors_with("class weights", torch.tensor([9.0, 1.0]).double(), y)
y[:20] = -100  # five whole micro-batches of 4
y[::7] = -100  # and every seventh example
ignored = errors_with("ignored targets", torch.ones(2).double(), y)

# %% [markdown]
# Dividing by $D$ is exact in both cases. Our earlier function is wrong by far more than rounding, and PyTorch gives no
# warning. Using sums also avoids a mean of $0/0$ when every target in a micro-batch is ignored.
#
# To see why the earlier function is wrong, think of a micro-batch with one example. Its mean loss is
# $c_i \ell_i / c_i = \ell_i$, so the class weight cancels completely. Larger micro-batches lose a part of the
# weighting, and they lose most when a class is rare. In the next figure, the class weights are chosen so that the rare
# class should get half of the total weight.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Averaging micro-batches gives a rare class too little weight"}] tags=["hide-input", "slide"]
# @title Plot the rare class's average part of the total weight
from matplotlib.ticker import PercentFormatter
from scipy.stats import binom


def rare_part(q, m):
    """A fraction q of the data is rare, and a micro-batch of m has r of it."""
    r, c = np.arange(m + 1), (1 - q) / q
    return binom.pmf(r, m, q) @ (r * c / (r * c + m - r))


sizes = 2 ** np.arange(11)
fig, ax = plt.subplots()
for q, marker in ((0.2, "o"), (0.05, "^"), (0.01, "s")):
    part = [rare_part(q, m) for m in sizes]
    ax.semilogx(sizes, part, marker=marker, ms=5, label=f"{q:.0%} of the data")
ax.axhline(0.5, color=plots.GREY, linestyle=":")
ax.text(1, 0.51, "what the class weights should give", fontsize=9.5)
ax.set_xticks(sizes, sizes)
ax.minorticks_off()
ax.set(xlabel="micro-batch size", ylim=(0, 0.56))
ax.set_ylabel("rare class's part of the weight")
ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
ax.legend(title="the rare class is", loc="lower right")
plots.show(
    "In small micro-batches, the rare class gets far less than its intended "
    "half of the total weight."
)

# %% [markdown]
# Look at the class that is 1% of the data. In one batch of 1,024 it gets nearly half of the weight, as intended. If we
# average 32 micro-batches of 32, it gets only about 20%, because most of them contain no rare example at all. This
# error is systematic, so longer training does not remove it.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("errors with D", [weighted[0], ignored[0]], high=1e-14)
    claim("errors with B_k / B", [weighted[1], ignored[1]], 0.02, 0.5)
    claim("rare part in 1,024", rare_part(0.01, 1024), 0.48, 0.5)
    claim("rare part in 32", rare_part(0.01, 32), 0.19, 0.23)
    claim("micro-batches with no rare example", binom.pmf(0, 32, 0.01), low=0.5)

# %% [markdown]
# ## Batch normalization and accumulation
#
# The third condition was that the loss of an example does not depend on the other examples. Batch normalization
# (BatchNorm), a layer that [chapter 11](11_initialization.ipynb#Batch-normalization-and-layer-normalization) teaches,
# does not meet this condition. During training it subtracts each unit's mean and divides by its standard deviation. It
# computes both from the examples that pass through it together. Here is one unit with four examples.

# %%
batch_norm = nn.BatchNorm1d(1)
z = torch.tensor([[0.0], [2.0], [10.0], [12.0]])
with torch.no_grad():
    together = batch_norm(z)
    in_halves = torch.cat([batch_norm(z[:2]), batch_norm(z[2:])])
print("one batch:        ", together.flatten().numpy().round(2))
print("two micro-batches:", in_halves.flatten().numpy().round(2))

# %% [markdown]
# In one batch, the value 2 is below the mean, so its output is negative. In its own micro-batch it is above the mean,
# and gets the same output as the value 12. So splitting the batch has changed the forward pass itself.
#
# Layer normalization (LayerNorm) is a similar layer that uses the mean and standard deviation of each example's own
# units, so it should not have this problem. We put each kind of layer into our network, and compare the accumulated
# gradient with the gradient of a batch of 256.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Accumulation is exact with LayerNorm, but not BatchNorm"}] tags=["hide-input", "slide"]
# @title Measure and plot the error with each normalization layer
x, y = train.x[:256].double(), train.y[:256]
sizes = [4, 8, 16, 32, 64, 128]
norm_errors = {}
fig, ax = plt.subplots()
for name, norm, marker in (
    ("BatchNorm", nn.BatchNorm1d, "o"),
    ("LayerNorm", nn.LayerNorm, "^"),
):
    norm_errors[name] = np.zeros((10, len(sizes)))
    for seed in range(10):
        model = mlp(SIZES, norm=norm, seed=seed).double()
        whole = batch_gradient(model, loss_fn, x, y)
        for i, size in enumerate(sizes):
            accumulated = accumulated_gradient(model, loss_fn, x, y, size)
            norm_errors[name][seed, i] = relative_error(accumulated, whole)
    plots.band(norm_errors[name], x=sizes, label=name, marker=marker, ax=ax)
ax.set(xscale="log", xlabel="micro-batch size")
ax.set_ylabel("relative error of the gradient")
ax.set_xticks(sizes, sizes)
ax.minorticks_off()
ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
ax.legend()
plots.show(
    "With BatchNorm the accumulated gradient has a large error, which is "
    "largest for small micro-batches. With LayerNorm the error is zero."
)

# %% [markdown]
# The lines are medians over ten seeds, and the band is their range. LayerNorm is exact. BatchNorm has a clear error
# even with two halves of 128, and the error grows as the micro-batches shrink. No weighting of the micro-batches can
# fix this, because the first micro-batch would need the statistics of examples that the network has not seen yet. The
# same is true of any loss that compares the examples of a batch with each other.
#
# A network with BatchNorm still trains with accumulation, but it normalizes over each micro-batch. If the result must
# not depend on the split, use LayerNorm, or freeze the statistics of trained BatchNorm layers with `.eval()`. Dropout
# ([chapter 12](12_generalization.ipynb#Dropout)) is not a problem. Splitting may change which units are dropped, but
# the examples stay independent, so the gradient has the same distribution.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("errors with BatchNorm", norm_errors["BatchNorm"], low=0.05)
    claim("errors with LayerNorm", norm_errors["LayerNorm"], high=1e-13)
    medians = np.median(norm_errors["BatchNorm"], axis=0)
    claim("smaller micro-batches have larger errors", np.diff(medians) < 0)

# %% [markdown]
# ## A common recipe: divide each loss by K
#
# Many tutorials write the loop differently. Their loader gives micro-batches. They divide each loss by $K$, and update
# after every $K$-th micro-batch. You will often meet this version, so it is useful to know how it differs from ours.


# %% slides=[{"show": ["code"], "text": ["The ten examples"]}] tags=["slide"]
def common_recipe(model, loss_fn, micro_batches, optimizer, k):
    """One epoch."""
    for i, (x, y) in enumerate(micro_batches):
        loss = loss_fn(model(x), y)
        (loss / k).backward()
        if (i + 1) % k == 0:
            optimizer.step()
            optimizer.zero_grad()


# %% [markdown]
# The recipe uses $1/K$ in place of $B_k / B$. This is the unweighted mean of batch means from
# [chapter 7](07_mnist.ipynb#Averaging-batch-means-without-weights), and it is correct only if all the micro-batches
# have the same size. The recipe also assumes that the number of micro-batches in an epoch is a multiple of $K$. The
# next figure runs it for two epochs on ten examples, and records the weight of each example in each update: the factor
# by which its gradient is multiplied.
#
# **Predict.** The ten examples come in micro-batches of 4, 4 and 2. With $K = 2$, when do the last two examples affect
# the model?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Record and plot the weight of each example in each update
from fractions import Fraction


def example_weights(k):
    # Each example's loss is its own parameter, so the gradient is its weight.
    losses, updates = torch.zeros(10, requires_grad=True), []
    optimizer = optim.SGD([losses], lr=0.0)
    optimizer.register_step_pre_hook(
        lambda *_: updates.append(losses.grad.clone())
    )
    batches = [(indices, None) for indices in torch.arange(10).split(4)]
    for _ in range(2):
        common_recipe(
            lambda i: losses[i], lambda z, _: z.mean(), batches, optimizer, k
        )
    return torch.stack(updates).numpy()


tables = {
    "common recipe, $K = 3$ (each weight should be 1/10)": example_weights(3),
    "common recipe, $K = 2$": example_weights(2),
    "batches of 8, which $K = 2$ should equal": np.array(
        [[1 / 8] * 8 + [0] * 2, [0] * 8 + [1 / 2] * 2] * 2
    ),
}
fig, panels = plt.subplots(
    3, 1, figsize=(6.4, 4.9), sharex=True, height_ratios=(2, 2, 4)
)
for ax, (title, table) in zip(panels, tables.items()):
    edges = np.arange(11) + 0.5, np.arange(len(table) + 1)
    ax.pcolormesh(*edges, table, cmap="Blues", vmin=0, vmax=0.5, ec="w", lw=2)
    for (row, column), value in np.ndenumerate(table):
        text = Fraction(float(value)).limit_denominator(100)
        ink = "w" if value > 0.3 else plots.INK
        ax.text(column + 1, row + 0.5, text, ha="center", va="center", c=ink)
    updates = range(1, len(table) // 2 + 1)
    labels = [f"epoch {e}, update {u}" for e in (1, 2) for u in updates]
    ax.set_yticks(np.arange(len(table)) + 0.5, labels)
    ax.set(title=title, ylim=(len(table), 0), xticks=range(1, 11))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
ax.set_xlabel("example")
plots.show(
    "Tables of the weight of each example in each update. The common recipe "
    "doubles the weight of the last two examples, or carries them into the "
    "next epoch."
)

# %% [markdown] slides=[{"text": ["The recipe also", "With K = 2", "In the last"], "title": "The last two examples wait for the next epoch"}] tags=["slide"]
# The figure shows two faults.
#
# - With $K = 3$ (top), the short micro-batch counts too much. Its two examples share a third of the update, so each has
#   twice the weight of any other example.
# - With $K = 2$ (middle), the third micro-batch is not used in its own epoch. Its gradient stays in `.grad`, and is
#   added to the first update of the next epoch, so that row sums to 1.5. In the last epoch it is never used.
#
# Our loop (bottom) gives the remaining examples their own update, as an ordinary loop does with its short last batch.
# If you prefer to skip that noisy update, give the loader `drop_last=True`.
#
# Do the faults matter on real data? We try $K = 4$ with two micro-batch sizes. Size 100 gives 26
# micro-batches, so two are left over in every epoch. Size 72 gives 36, so none is left over,
# but the last has only 4 examples and gets a quarter of an update. Each method gets its own tuned learning rate, and
# we use 30 seeds for tuning and 120 for testing, because we expect small differences.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    top, middle, _ = tables.values()
    claim("K = 3, last weight over first", top[:, 9] / top[:, 0], 1.999, 2.001)
    claim("K = 2, sums of the weights", np.allclose(middle.sum(1), [1, 1.5]))


# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Tune and test the exact loop and the common recipe
def fit_with_recipe(models, train, lr, epochs, seed, **options):
    for i, model in enumerate(models):
        torch.manual_seed(seed + i)
        optimizer = options["optimizer"](model.parameters(), lr=float(lr[i]))
        for _ in range(epochs):
            order = torch.randperm(len(train.y)).split(options["batch_size"])
            batches = ((train.x[part], train.y[part]) for part in order)
            k = options["accumulate"]
            common_recipe(model, loss_fn, batches, optimizer, k)


candidates, scores, recipe_lrs = 2.0 ** np.arange(-3, 2), {}, []
for size in (100, 72):
    options = {"batch_size": size, "accumulate": 4, "optimizer": optim.SGD}
    for name, trainer in (("exact", fit_many), ("recipe", fit_with_recipe)):
        lr = candidates[sweep(candidates, trainer, 30, **options).argmin()]
        scores[f"4 × {size}, {name}"] = final_losses(
            lr, trainer, 120, **options
        )
        recipe_lrs.append(lr)

plots.spread(scores, xlabel="test loss (lower is better)")
plots.show(
    "Test losses of 120 seeds for the exact loop and the common recipe, at two "
    "micro-batch sizes. The four groups overlap."
)
for size in (100, 72):
    recipe, exact = scores[f"4 × {size}, recipe"], scores[f"4 × {size}, exact"]
    report(f"recipe minus exact, 4 × {size:3}", recipe, exact)

# %% [markdown]
# Each dot is one seed, and each diamond is a mean with its 95% confidence interval. With size 100, the two methods are
# very close, and the recipe can even be a little better. With size 72 the recipe is slightly worse on average, because
# the last update of each epoch depends heavily on 4 examples. But the groups overlap, so a single run usually does not
# show a difference. This is why the faults are rarely noticed.
#
# There are two more reasons to prefer the exact loop. The recipe's result depends on how the batch was split, so it
# changes when you move to a computer with more memory. You also cannot test it against one large batch.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("every learning rate is inside its sweep", recipe_lrs, 0.25, 1)
    for micro in (100, 72):
        ours = scores[f"4 × {micro}, exact"]
        theirs = scores[f"4 × {micro}, recipe"]
        gap = difference(theirs, ours)
        claim(
            "recipe minus exact",
            gap.mean,
            -0.007,
            0.007 if micro == 100 else 0.018,
        )
        claim("the groups overlap", theirs.min() < ours.max())
        claim("the groups overlap", ours.min() < theirs.max())
        claim("both methods learn", np.median([ours, theirs], axis=1), high=0.2)
    claim("recipe minus exact at size 72, low end", gap.low, low=0)

# %% [markdown]
# ## Data parallelism
#
# The proof does not require us to compute the micro-batches one after another. In **data parallelism**, each of $K$
# processes holds a copy of the model and computes one term of the sum. They work at the same time, usually each on its
# own GPU. An operation called **all-reduce** then adds their gradients, and gives the total to every process. All the
# processes make the same update, so the copies stay identical.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Data parallelism computes the same sum in parallel"}] tags=["hide-input", "slide"]
# @title Draw accumulation and data parallelism on a time line
fig, ax = plt.subplots(figsize=(6.4, 2.9))


def block(start, lane, label, color, width=1.9, height=0.7):
    corner = (start, lane - height / 2)
    ax.add_patch(plt.Rectangle(corner, width, height, fc=color, alpha=0.35))
    ax.text(start + width / 2, lane, label, ha="center", va="center")


for start, lane, number in ((0, 0, 1), (2, 0, 2), (0, 1.8, 1), (0, 2.6, 2)):
    block(start, lane, f"micro-batch {number}", plots.SKY)
for start, lane in ((4, 0), (3.1, 1.8), (3.1, 2.6)):
    block(start, lane, "update", plots.GREEN, width=1)
block(2, 2.2, "all-reduce", plots.ORANGE, width=1, height=1.5)
ax.text(0, -0.5, "Accumulation", weight="bold")
ax.text(0, 1.3, "Data parallelism", weight="bold")
ax.set(xlim=(-0.05, 5.1), ylim=(3.1, -0.9), xticks=[], xlabel="time →")
ax.set_yticks([0, 1.8, 2.6], ["one process", "process 0", "process 1"])
ax.spines["left"].set_visible(False)
ax.tick_params(length=0)
plots.show(
    "Accumulation computes two micro-batches one after the other. Data "
    "parallelism computes them at the same time, and then adds the results."
)

# %% [markdown]
# Both methods in the figure compute the same sum. Data parallelism finishes sooner if the all-reduce takes less time
# than the micro-batches that it saves.
#
# The program `torchrun`, which comes with PyTorch, starts several copies of a script. It tells each process its number,
# or **rank**, and the number of processes, or **world size**. `init_process_group` connects them into a
# **process group**. They communicate through a backend, which is `gloo` on CPUs and `nccl` on NVIDIA GPUs.
#
# The script below trains twice. The first time, it calls `dist.all_reduce` on each gradient. The second time, it wraps
# the model in `DistributedDataParallel` (DDP), which is the usual way, and which does the all-reduce during `backward`.
# DDP takes the mean of the processes' gradients, so we multiply the loss by the world size to get their sum. We use an
# odd batch size, so that the two micro-batches have unequal sizes.

# %%
SCRIPT = """
import torch
import torch.distributed as dist
import torch.distributed.nn  # import this before init_process_group
from torch import nn, optim
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset


def train(use_ddp):
    rank, world_size = dist.get_rank(), dist.get_world_size()
    model = nn.Sequential(
        nn.Linear(57, 30), nn.ReLU(),
        nn.Linear(30, 10), nn.ReLU(),
        nn.Linear(10, 2),
    ).double()
    weights, x, y = torch.load("inputs.pt")
    nn.utils.vector_to_parameters(weights, model.parameters())
    if use_ddp:
        model = DistributedDataParallel(model)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    loss_fn = nn.CrossEntropyLoss(reduction="sum")
    train_loader = DataLoader(TensorDataset(x, y), 251, shuffle=True)

    torch.manual_seed(0)  # every process draws the same batches
    for epoch in range(2):
        for x, y in train_loader:
            x_k, y_k = x[rank::world_size], y[rank::world_size]
            optimizer.zero_grad()
            loss = loss_fn(model(x_k), y_k) / len(y)
            if use_ddp:
                (loss * world_size).backward()
            else:
                loss.backward()
                for p in model.parameters():
                    dist.all_reduce(p.grad)  # the sum over all processes
            optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()).detach()


dist.init_process_group("gloo")
results = {"all_reduce": train(use_ddp=False), "DDP": train(use_ddp=True)}
torch.save(results, f"rank{dist.get_rank()}.pt")
dist.destroy_process_group()
"""

# %% [markdown]
# In a terminal, you would save the script as `train.py` and run `torchrun --standalone --nproc-per-node=2 train.py`.
# The folded cell defines `run_on_two_processes`, which does this in a temporary folder. It saves the initial weights
# and the data as `inputs.pt`, and returns the results of both ranks. We compare them with our own loop in one process.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Define run_on_two_processes, which starts torchrun from the notebook
import socket
import subprocess
import sys

LOOPBACK = {"linux": "lo", "darwin": "lo0"}  # the interface that has 127.0.0.1


def start_with_torchrun(folder):
    command = [sys.executable, "-m", "torch.distributed.run"]  # is `torchrun`
    command += ["--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0"]  # port 0 means any free port
    command += ["--local-addr=127.0.0.1", "train.py"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK[sys.platform]}
    run = subprocess.run(command, cwd=folder, env=env, capture_output=True)
    if run.returncode:
        raise RuntimeError(run.stderr.decode(errors="replace"))


def start_directly(folder):
    """For Windows, where many builds lack the libuv that torchrun needs."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    shared |= {"WORLD_SIZE": "2", "USE_LIBUV": "0"}
    command, workers = [sys.executable, "train.py"], []
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            for rank in "01":
                env = shared | {"RANK": rank, "LOCAL_RANK": rank}
                workers.append(
                    subprocess.Popen(command, cwd=folder, env=env, stderr=log)
                )
            if any(worker.wait(timeout=300) for worker in workers):
                log.seek(0)
                raise RuntimeError(log.read())
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def run_on_two_processes(script, weights, x, y):
    start = start_with_torchrun if sys.platform in LOOPBACK else start_directly
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(script)
        torch.save((weights, x, y), Path(folder, "inputs.pt"))
        start(folder)
        return [torch.load(Path(folder, f"rank{rank}.pt")) for rank in "01"]


# %%
model = mlp(SIZES, seed=0).double().to(device)
rank0, rank1 = run_on_two_processes(
    SCRIPT, weights_of(model), *train_set.tensors
)

optimizer = optim.Adam(model.parameters(), lr=0.01)
train_loader = DataLoader(train_set, batch_size=251, shuffle=True)
torch.manual_seed(0)
for _ in range(2):
    loss = train_one_epoch(model, train_loader, optimizer, micro_size=251)

for name, weights in rank0.items():
    error = relative_error(weights, weights_of(model))
    print(f"{name}: the two ranks agree: {weights.equal(rank1[name])}")
    print(f"  relative error against one process ≈ {error:.0e}")

# %% [markdown]
# Neither process computed the gradient of a whole batch, but both have the weights that one process reaches alone. Our
# network is far too small to gain any speed from this. In a real program, a `DistributedSampler` gives each process its
# own part of the dataset, so that it loads only the examples that it needs.
#
# You can combine the two methods. With 8 processes that each accumulate 4 micro-batches of 32 examples, the effective
# batch size is 1,024, and you should choose the learning rate for that size. DDP's `no_sync()` context skips the
# all-reduce for the micro-batches before the last. The conditions of the proof still apply. With class weights, $D$
# must be the total over all the processes. BatchNorm sees only the examples of its own process, unless you replace it
# with `nn.SyncBatchNorm`, which shares the statistics between GPUs.
#
# If you copy the script, keep two details. Create the DDP model inside a function, so that it is deleted before
# `destroy_process_group`. And import `torch.distributed.nn` before `init_process_group`, because the first optimizer
# would otherwise import it afterwards. Without these details, the model or that module still refers to the process
# group at the end. PyTorch's communication threads then keep running, and can crash Python as it exits.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    distances = [relative_error(w, weights_of(model)) for w in rank0.values()]
    claim("error against one process", distances, high=1e-10)
    claim("training loss in the second epoch", loss, 0.1, 0.45)

# %% [markdown]
# ## What to do in practice
#
# - Choose the effective batch size for good training. Then use the largest micro-batch that fits in memory. If the
#   whole batch fits, do not accumulate.
# - To reproduce a paper, keep its effective batch size and its learning rate, and change only the micro-batch size.
# - If you change the effective batch size, scale SGD's learning rate in proportion. Then try a value on each side of
#   it. Adam needs a smaller change (exercise 9.6).
# - Before a long run, compare one accumulated gradient with the gradient of one large batch, in float64.
#
# ## Going deeper: the gradient noise scale
#
# Is the noise $\sqrt{S/B}$ large or small? That depends on the norm of the gradient that we want to estimate. The two
# are equal when the batch size is the **gradient noise scale**,
#
# $$
# B_{\text{noise}} = \frac{S}{\lVert \mathbf{g} \rVert^2} .
# $$
#
# Far below this size, a mini-batch gradient is mostly noise, and doubling the batch helps about as much as making a
# second update. Far above it, the gradient is already accurate, and more examples add little. For this reason the noise
# scale is used as an estimate of the critical batch size.
#
# **Predict.** Will the noise scale be larger or smaller after the network has been trained?


# %%
def noise_scale_of(gradients):
    S = gradients.var(dim=0, correction=0).sum()
    return (S / gradients.mean(0).square().sum()).item()


model = mlp(SIZES, seed=0)
fit(model, train, epochs=10, seed=0)
trained_gradients = per_example_gradients(model)
print(f"noise scale before training ≈ {noise_scale_of(initial_gradients):.0f}")
print(f"noise scale after ten epochs ≈ {noise_scale_of(trained_gradients):.0f}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the relative noise against the batch size
torch.manual_seed(0)
sizes, ticks = 4 ** np.arange(6), 4 ** np.arange(8)
fig, ax = plt.subplots()
for name, gradients, marker in (
    ("before training", initial_gradients, "o"),
    ("after ten epochs", trained_gradients, "^"),
):
    formula = np.sqrt(noise_scale_of(gradients) / ticks)
    (line,) = ax.loglog(ticks, formula, linewidth=1.2)
    measured = [typical_error(gradients, B, max(20, 1000 // B)) for B in sizes]
    measured = np.array(measured) / gradients.mean(0).norm().item()
    ax.plot(sizes, measured, marker, color=line.get_color(), label=name)
ax.axhline(1, color=plots.GREY, linestyle=":")
ax.text(1, 0.9, "noise = gradient", va="top", fontsize=9.5)
ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
ax.set_yticks([0.1, 1, 10], ["0.1", "1", "10"])
ax.minorticks_off()
ax.set(xlabel="batch size $B$", ylabel="noise / norm of full-batch gradient")
ax.legend()
plots.show(
    "On log axes, the relative noise of a mini-batch gradient falls along a "
    "straight line. The line is higher after training."
)

# %% [markdown]
# The markers are measurements, and the lines are the formula. Each line crosses the dotted line at its noise scale,
# which is much larger after training. Before training, there is a change to the weights that helps most examples, so
# their gradients have a large common part. After training, that change has been made. The gradients of the examples
# mostly cancel, and their mean is small. So a large batch is most useful late in training.
# [Chapter 10](10_learning_rate_decay.ipynb#The-noise-floor) reduces the same noise with a smaller learning rate.
#
# The noise scale can even be larger than $n$, because we draw examples independently, with repeats allowed. A shuffled
# epoch never repeats an example within a batch. This multiplies $S/B$ by $(n - B)/(n - 1)$, which is close to 1 when
# $B$ is much smaller than $n$.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    before = noise_scale_of(initial_gradients)
    claim("noise scale before training", before, 5, 100)
    claim("its growth", noise_scale_of(trained_gradients) / before, low=5)
    claim("markers / line", measured / formula[: len(sizes)], 0.7, 1.3)

# %% [markdown]
# ## Going deeper: no weighting fixes BatchNorm
#
# We said that no weighting of the micro-batches can fix the gradient of a network with BatchNorm. We can test this on
# one batch. The least-squares solver `torch.linalg.lstsq` is given the correct gradient, and finds the eight factors
# that bring the sum of the micro-batches' gradients closest to it.

# %%
model = mlp(SIZES, norm=nn.BatchNorm1d, seed=0).double()
x, y = train.x[:256].double(), train.y[:256]
whole = batch_gradient(model, loss_fn, x, y)

columns = []
for x_k, y_k in zip(x.split(32), y.split(32)):
    columns.append(batch_gradient(model, loss_fn, x_k, y_k))
G = torch.stack(columns, dim=1)  # one column for each micro-batch

best_factors = torch.linalg.lstsq(G, whole).solution
equal_error = relative_error(G.mean(dim=1), whole)
best_error = relative_error(G @ best_factors, whole)
print(f"equal factors: relative error ≈ {equal_error:.1%}")
print(f"best factors:  relative error ≈ {best_error:.1%}")

# %% [markdown]
# Even the best factors leave most of the error. The correct gradient is not a weighted sum of these eight vectors,
# because each of them comes from a different forward pass than the whole batch would have.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("error with equal factors", equal_error, 0.15, 0.45)
    claim("part that the best factors leave", best_error / equal_error, 0.7, 1)

# %% [markdown]
# ## Going deeper: accumulation in the course's helpers
#
# `fit` and `fit_many` accumulate when you pass `accumulate=k`. Their `batch_size` is then the size of a micro-batch.
# With PyTorch's losses they divide by the correct total, and under `torchrun` they share each batch between the
# processes. Here we check `fit` with class weights.

# %%
weighted_loss_fn = nn.CrossEntropyLoss(torch.tensor([9.0, 1.0]).double())
fit_weights = {}
for k in (1, 8):
    model = mlp(SIZES, seed=0).double()
    history = fit(
        model,
        train_set.tensors,
        loss=weighted_loss_fn,
        epochs=3,
        batch_size=400 // k,
        accumulate=k,
        seed=0,
    )
    fit_weights[k] = weights_of(model)
    print(f"accumulate={k}: {len(history.lr)} updates")

error = relative_error(fit_weights[8], fit_weights[1])
print(f"relative error of the final weights ≈ {error:.0e}")

# %% [markdown]
# Both runs make the same number of updates, and reach the same weights. Next we measure one update of the large
# network, this time including its weights.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Measure the peak memory of fit
fit_memory = {}
for k in (1, 8):

    def fit_large_network(k=k):
        options = {"batch_size": 8192 // k, "accumulate": k, "device": "cpu"}
        fit(mlp(BIG), (big_x, big_y), epochs=1, optimizer=optim.SGD, **options)

    fit_memory[k] = memory_trace(fit_large_network).max()
    print(f"accumulate={k}: peak memory ≈ {fit_memory[k]:.1f} MB")

# %% [markdown]
# As in our own loop, accumulation needs much less memory.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("error of fit's weights", error, high=1e-10)
    claim(
        "fit's peak, 8 parts over 1", fit_memory[8] / fit_memory[1], 0.1, 0.35
    )

# %% [markdown] slides=[{"text": ["You train on", "A batch is", "Write count_updates(n, micro_size,", "You need this"]}] tags=["slide"]
# ## Summary
#
# - Gradient accumulation computes the gradient of a large batch as a sum over micro-batches. It saves memory because
#   each `backward` frees the activations of its micro-batch.
# - It is exact if each micro-batch's summed loss is divided by the total of the whole batch. That total is the number
#   of examples, the sum of the class weights, or the number of targets that are not ignored.
# - It is not exact with BatchNorm, which makes the examples of a batch depend on each other.
# - The mean squared error of a mini-batch gradient is $S/B$. SGD's best learning rate grows in proportion to $B$, until
#   it reaches the largest stable value.
# - The common recipe, which divides by $K$, gives too much weight to a short micro-batch and carries gradients into the
#   next epoch.
# - Data parallelism computes the same sum on several processes at once.
#
# ## Further reading
#
# - Goyal and others (2017), [Accurate, Large Minibatch SGD: Training ImageNet in 1
#   Hour](https://arxiv.org/abs/1706.02677), use the linear scaling rule and a warm-up to train with very large batches.
# - McCandlish and others (2018), [An Empirical Model of Large-Batch Training](https://arxiv.org/abs/1812.06162),
#   introduce the gradient noise scale, and the estimate of it in exercise 9.5.
# - Malladi and others (2022), [On the SDEs and Scaling Rules for Adaptive Gradient
#   Algorithms](https://arxiv.org/abs/2205.10287), derive a scaling rule for Adam. Try exercise 9.6 first.
# - Hugging Face (2024), [Fixing Gradient Accumulation](https://huggingface.co/blog/gradient_accumulation), describes
#   how the widely used Transformers library divided by the wrong total when targets were ignored.
# - Li and others (2020), [PyTorch Distributed: Experiences on Accelerating Data Parallel
#   Training](https://arxiv.org/abs/2006.15704), explain how DDP works.
# - The [Deep Learning Tuning Playbook](https://github.com/google-research/tuning_playbook) gives advice on choosing the
#   batch size, and recommends against accumulation when you do not need it.
#
# ## Exercises
#
# ### Exercise 9.1: Count the updates (warm-up)
#
# You train on `n` examples with this chapter's `train_one_epoch`. A batch is `k` micro-batches of `micro_size`
# examples, and the loader keeps a short last batch. Write `count_updates(n, micro_size, k, epochs)`, which returns the
# total number of calls to `optimizer.step()`. You need this number whenever you set up a learning-rate schedule.


# %% tags=["exercise"]
def count_updates(n, micro_size, k, epochs):
    return ...  # your code here


check("9.1", count_updates)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# A full update uses `micro_size * k` examples. The examples that remain at the end of an epoch get one more update, so
# we round up. We round before we multiply by the number of epochs, because no example is carried into the next epoch.
# For 2,524 examples in batches of 400, this gives 7 updates in an epoch, and 21 in three epochs.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
import math


def count_updates_solution(n, micro_size, k, epochs):
    return epochs * math.ceil(n / (micro_size * k))


check("9.1", count_updates_solution)

# %% [markdown]
# ### Exercise 9.2: Account for the memory (warm-up)
#
# The activations of one hidden layer of our large network are an array of 8,192 × 256 numbers, with 4 bytes for each.
# Divide the peak memory that we measured for one batch of 8,192 by the size of this array. How many such arrays exist
# at the peak, and what are they? Predict the peak for eight hidden layers of the same width. Then measure it with
# `measure_memory(batch_gradient, 8192, sizes=...).max()`.

# %% tags=["exercise"]
# your code here

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# One array takes 8.39 MB, and the peak is six arrays. Four of them are the outputs of the four ReLUs. The backward pass
# uses each output twice: as the input of the next layer, and to find where the ReLU was active. So PyTorch does not
# need to store the pre-activations.
#
# The peak comes just after the backward pass begins. At that moment two more arrays exist: the gradients with respect
# to the output and the input of the last ReLU. After that, activations are freed as fast as new gradients are made.
#
# With eight hidden layers there are 8 + 2 arrays, or 84 MB.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
one_array = 8192 * 256 * 4 / 1e6
arrays = {}
for depth in (4, 8):
    sizes = [784] + [256] * depth + [10]
    peak = measure_memory(batch_gradient, 8192, sizes=sizes).max()
    arrays[depth] = peak / one_array
    print(f"{depth} layers: ≈ {peak:.1f} MB, or ≈ {arrays[depth]:.2f} arrays")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("arrays at the peak, four layers", arrays[4], 5.9, 6.3)
    claim("arrays at the peak, eight layers", arrays[8], 9.9, 10.3)

# %% [markdown]
# ### Exercise 9.3: Missing targets (core)
#
# A regression model has several outputs. Some target values were never measured, and are stored as NaN. The loss is the
# mean squared error over all the known target values in the whole batch. Write `masked_gradient(model, micro_batches)`,
# where `micro_batches` is a list of pairs `(x, y)`, and `y` has the same shape as `model(x)`. Clear the model's old
# gradients first, and return `gradient_of(model)`. Keep the activations of only one micro-batch in memory at a time. A
# micro-batch may have no known target at all.


# %% tags=["exercise"]
def masked_gradient(model, micro_batches):
    return ...  # your code here


check("9.3", masked_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# We must divide by the number of known target values in the whole batch, so we count them first. Then each micro-batch
# adds the sum of its squared errors, divided by that total. The sum of no numbers is zero, so a micro-batch with no
# known target adds nothing.
#
# Select the known entries before you square the errors. If you square first and select afterwards, the loss is correct
# but the gradient is not. For a missing target, the backward pass multiplies zero by twice the error, and zero times
# NaN is NaN.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def masked_gradient_solution(model, micro_batches):
    model.zero_grad()
    total = sum((~y.isnan()).sum() for _, y in micro_batches)
    for x, y in micro_batches:
        known = ~y.isnan()
        residuals = model(x)[known] - y[known]
        (residuals.square().sum() / total).backward()
    return gradient_of(model)


check("9.3", masked_gradient_solution)

# %% [markdown]
# ### Exercise 9.4: Accumulation with gradient clipping (core)
#
# Sometimes the micro-batches arrive one at a time, and you know the number of examples only at the end. Write
# `clipped_gradient(model, stream, max_norm)`, where `stream` yields pairs `(x, y)` and can be read only once. Return
# the gradient of the mean cross-entropy over all the examples, as one vector. If the norm of that vector is above
# `max_norm`, scale the vector down to that norm. This is called gradient clipping, and
# [chapter 11](11_initialization.ipynb#Gradient-clipping) explains why it is useful.
# `nn.utils.clip_grad_norm_(model.parameters(), max_norm)` does it in place.


# %% tags=["exercise"]
def clipped_gradient(model, stream, max_norm):
    return ...  # your code here


check("9.4", clipped_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Dividing each term of a sum is the same as dividing the sum, so the division can wait. We accumulate the gradients of
# the summed losses, count the examples, and divide `.grad` at the end.
#
# Clipping cannot be moved in this way. For example, two large gradients in nearly opposite directions have a small sum,
# which should not be clipped at all. So we clip once, after the division.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def clipped_gradient_solution(model, stream, max_norm):
    sum_loss_fn = nn.CrossEntropyLoss(reduction="sum")
    model.zero_grad()
    n = 0
    for x, y in stream:
        sum_loss_fn(model(x), y).backward()
        n += len(y)
    for p in model.parameters():
        p.grad /= n
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    return gradient_of(model)


check("9.4", clipped_gradient_solution)

# %% [markdown]
# ### Exercise 9.5: Estimate the gradient noise scale (challenge)
#
# We computed the [gradient noise scale](#Going-deeper:-the-gradient-noise-scale) from the gradient of every example,
# which is too expensive for a large model. But an accumulation loop already computes gradients for two batch sizes: the
# micro-batch and the whole batch.
#
# First find $\mathbb{E}\,\lVert \hat{\mathbf{g}} \rVert^2$ in terms of $\mathbf{g}$, $S$ and $B$. Then write
# `noise_scale(small, at_small, large, at_large)`, which returns $B_{\text{noise}}$. Here `small` and `large` are two
# batch sizes, and `at_small` and `at_large` are the mean squared norms of the gradients at those sizes.


# %% tags=["exercise"]
def noise_scale(small, at_small, large, at_large):
    return ...  # your code here


check("9.5", noise_scale)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Write $\hat{\mathbf{g}} = \mathbf{g} + (\hat{\mathbf{g}} - \mathbf{g})$, and take the squared norm of both sides. The
# error $\hat{\mathbf{g}} - \mathbf{g}$ is zero on average, so its dot product with $\mathbf{g}$ is too. This leaves
#
# $$
# \mathbb{E}\,\lVert \hat{\mathbf{g}} \rVert^2 = \lVert \mathbf{g} \rVert^2 + \frac{S}{B} .
# $$
#
# As a function of $1/B$, this is a straight line with slope $S$ and intercept $\lVert \mathbf{g} \rVert^2$. We know two
# points on the line, so we can find both numbers. In a real run the two squared norms are noisy, so average each of
# them over many updates first. The code below does this for our network, and comes close to the exact value.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def noise_scale_solution(small, at_small, large, at_large):
    S = (at_small - at_large) / (1 / small - 1 / large)
    return S / (at_large - S / large)


check("9.5", noise_scale_solution)

torch.manual_seed(0)
at_16, at_128 = 0.0, 0.0
for _ in range(300):
    batch = torch.randint(len(initial_gradients), (8, 16))
    micro_gradients = initial_gradients[batch].mean(1)  # 8 micro-batches of 16
    at_16 += micro_gradients.square().sum(1).mean().item() / 300
    at_128 += micro_gradients.mean(0).square().sum().item() / 300
estimate = noise_scale_solution(16, at_16, 128, at_128)
exact_scale = noise_scale_of(initial_gradients)
print(f"estimate ≈ {estimate:.1f}, exact value ≈ {exact_scale:.1f}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("estimate / exact value", estimate / exact_scale, 0.8, 1.2)

# %% [markdown]
# ### Exercise 9.6: A scaling rule for Adam (challenge)
#
# Adam divides the gradient of each weight by its typical size, which is the root mean square of its recent values.
# Suppose that the gradient is mostly noise. How does this divisor change with $B$? How should Adam's learning rate then
# change with $B$?
#
# Test your rule with `sweep`, which uses Adam unless you pass another optimizer. Tune the learning rate for batch sizes
# of 16 and 256, with a NumPy array of values from about 0.0002 to 0.02, each $\sqrt{2}$ times the one before. By what
# factor does the best value grow? Then use `final_losses` at a batch size of 256 to compare your rule with keeping the
# learning rate unchanged.

# %% tags=["exercise"]
# your code here

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# When a gradient is mostly noise, its typical size is proportional to $1/\sqrt{B}$. Adam divides by this, so it acts
# like SGD with a learning rate proportional to $\eta \sqrt{B}$. The linear scaling rule says that this product should
# be proportional to $B$. So $\eta$ should be proportional to $\sqrt{B}$. This is the **square-root scaling rule**: for
# a batch that is 16 times larger, use a learning rate that is 4 times larger.
#
# In the experiment, the best learning rate grows by at least this factor of 4, but by less than the factor of 16 that
# the linear rule gives. The square-root rule is a good first choice: it gives almost the same loss as a batch size of
# 16, while an unchanged learning rate is clearly worse. We should not expect it to be exact, because early in training
# the gradient of 256 examples is not mostly noise.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
adam_lrs = 2.0 ** np.arange(-12, -5, 0.5)
best_16 = adam_lrs[sweep(adam_lrs, batch_size=16).argmin()]
best_256 = adam_lrs[sweep(adam_lrs, batch_size=256).argmin()]
print(f"the best learning rate grows by a factor of ≈ {best_256 / best_16:.1f}")

baseline = final_losses(best_16, batch_size=16)
unchanged = final_losses(best_16, batch_size=256)
square_root = final_losses(best_16 * 4, batch_size=256)
print("increase in test loss at batch size 256")
report("  same learning rate", unchanged, baseline)
report("  square-root rule  ", square_root, baseline)

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("both are inside the sweep", [best_16, best_256], 2**-11.7, 2**-5.7)
    claim("growth of the best learning rate", best_256 / best_16, 3.9, 12)
    claim(
        "square-root rule",
        difference(square_root, baseline).mean,
        -0.007,
        0.016,
    )
    claim(
        "unchanged, low end", difference(unchanged, square_root).low, low=0.015
    )
