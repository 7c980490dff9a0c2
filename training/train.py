"""Train the denoiser: python training/train.py PHOTOGRAPHS CHECKPOINT.pt"""

import argparse
import itertools
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pictures
import torch
from muon import Muon
from network import BLOCKS, WIDTHS, Denoiser
from samples import samples
from scenes import Atlas

DRAWN_SHARE = 0.22
# Buildings, vehicles and aerial views are scarce among the photographs, and common in use.
MAN_MADE = ("aerial-", "street-", "budgie-")
BATCHES_AT_ONCE = 32
REPORTS = 10
WARM_UP = 100
# Near a usual batch's norm, so that a patch with next to no light cannot steer the momentum.
LARGEST_GRADIENT = 0.4


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--start", type=Path, help="a checkpoint to go on from")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, help="train for this long, and not by --steps")
    parser.add_argument("--batch", type=int, default=48)
    parser.add_argument("--rate", type=float, default=0.003)
    parser.add_argument("--decay", type=float, default=0.02)
    parser.add_argument("--drawn", type=int, default=192, help="the number of drawn scenes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--blocks", type=int, nargs="+", default=BLOCKS)
    return parser.parse_args()


def loss(network, planes, truth, weight):
    """Squared error for the mean; a little of the Gaussian likelihood for the deviation alone."""
    with torch.autocast("cuda", torch.bfloat16, enabled=planes.is_cuda, cache_enabled=False):
        mean, deviation = network(planes)
    error = mean - truth
    ratio = (error.detach() / deviation).abs()
    # Linear far out, so that one wild pixel cannot upset a step.
    misfit = deviation.log() + torch.where(ratio < 5, ratio**2 / 2, 5 * ratio - 12.5)
    return 75 * (weight * error**2).mean() + 0.03 * misfit.mean()


def stepper(network, batch, rate, decay):
    """A call that takes one step on the tensors in `batch`, and returns the loss."""
    inner = list(network.body.parameters())
    outer = [weight for name, weight in network.named_parameters() if not name.startswith("body")]
    on_gpu = rate.is_cuda
    muon, adam_rate = Muon(inner, rate, decay), rate.clone()
    adam = torch.optim.Adam(outer, adam_rate, (0.9, 0.99), capturable=on_gpu)
    measure = torch.compile(loss) if on_gpu else loss

    def step():
        network.zero_grad()
        value = measure(network, *batch)
        value.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT)
        for weight in network.parameters():
            weight.grad.nan_to_num_(0, 0, 0)
        adam_rate.copy_(rate / 8)
        muon.step()
        adam.step()
        return value.detach()

    if not on_gpu:
        return step
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        for _ in range(3):
            step()
        torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        value = step()
    # The graph holds only addresses: `step` must live on, with the optimisers' state.
    return lambda _kept=step: graph.replay() or value


@torch.no_grad()
def validate(network, truth, noise):
    """The mean PSNR of held-out patches under even noise of four strengths."""
    scores = []
    for sigma in (0.05, 0.1, 0.2, 0.4):
        none = torch.zeros_like(truth)
        mean, _ = network(torch.cat([truth + sigma * noise, none + sigma, none, none], 1))
        errors = (mean - truth).square().view(-1, 8 * truth[0].numel()).mean(1)
        scores.append(f"{-10 * errors.log10().mean():.3f}")
    return " ".join(scores)


def main():
    args, began = options(), time.perf_counter()
    training, held_out = pictures.split(args.photographs)
    with ProcessPoolExecutor() as pool:
        seeds = range(args.seed * args.drawn, (args.seed + 1) * args.drawn)
        drawn = list(pool.map(partial(pictures.drawn, photographs=training), seeds))
    photographs = [pictures.read(path) for path in training]
    shares = [
        picture.std() * (1.6 if path.name.startswith(MAN_MADE) else 1)
        for path, picture in zip(training, photographs, strict=True)
    ]
    shares += [sum(shares) * DRAWN_SHARE / (1 - DRAWN_SHARE) / len(drawn)] * len(drawn)

    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    truth = Atlas([pictures.read(path) for path in held_out], [1.0] * len(held_out))
    truth = truth.cut(8 * args.batch)
    noise = torch.randn_like(truth)
    torch.manual_seed(args.seed + 1)
    atlas = Atlas(photographs + drawn, [float(share) for share in shares])
    network = Denoiser(args.widths, args.blocks).to(memory_format=torch.channels_last)
    if args.start:
        network.load_state_dict(torch.load(args.start))

    batch, rate = samples(atlas, args.batch), torch.tensor(0.0)
    step, losses, reports = stepper(network, batch, rate, args.decay), [], 0
    ready = time.perf_counter()
    print(f"ready after {ready - began:.0f} s", flush=True)
    for n in itertools.count():
        if n % BATCHES_AT_ONCE == 0:
            stock = samples(atlas, BATCHES_AT_ONCE * args.batch)
        for tensor, stocked in zip(batch, stock, strict=True):
            tensor.copy_(stocked.chunk(BATCHES_AT_ONCE)[n % BATCHES_AT_ONCE])
        now = time.perf_counter()
        done = (now - ready) / (began + args.seconds - ready) if args.seconds else n / args.steps
        rate.fill_(args.rate * max(min((n + 1) / WARM_UP, 1, (1 - done) / 0.85), 0))
        losses.append(step().clone())
        if done * REPORTS >= reports + 1:
            print(
                f"step {n}, {now - began:.0f} s: loss {torch.stack(losses).mean():.4f}, "
                f"held out {validate(network, truth, noise)} dB",
                flush=True,
            )
            torch.save(network.state_dict(), args.checkpoint)
            losses, reports = [], reports + 1
        if done >= 1:
            break


if __name__ == "__main__":
    main()
