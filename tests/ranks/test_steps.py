"""Steps on real ranks. On "cuda" the PTX runs on the emulator, with a stand-in for NCCL."""

import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from nsss.optim import adam
from nsss.ranks import shards
from nsss.train.presets import PAPER
from nsss.train.schedule import corrects_after, own_views, settings_at, views_after
from tests.ranks.launch import finish, start, succeed

PROGRAM = [sys.executable, "-m", "tests.ranks.programs"]


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_step_s_gradients_are_those_of_its_views_summed_in_one_process(ranks):
    assert succeed(ranks, *PROGRAM, "gradients", "cpu").count("passed") == ranks


@pytest.mark.parametrize("ranks", [2, 3])
def test_so_are_they_on_gpus_of_which_each_rank_takes_its_own(ranks):
    pytest.importorskip("numba_cuda")
    output = succeed(ranks, *PROGRAM, "gradients", "cuda", 4)
    assert all(f"rank {rank} passed on GPU 0000:0{rank}:" in output for rank in range(ranks))


def test_more_ranks_than_gpus_are_refused():
    pytest.importorskip("numba_cuda")
    status, output = finish(start(2, *PROGRAM, "gradients", "cuda", 1))
    assert status and "Start one rank for each GPU" in output


def test_shards_stay_level_and_reach_the_budget_exactly():
    assert succeed(3, *PROGRAM, "growth", "cpu").count("passed") == 3


@pytest.mark.parametrize(("views", "ranks"), [(7, 1), (12, 3), (7, 3), (2, 5)])
def test_each_rank_draws_only_on_its_own_photos_and_an_epoch_sees_them_all(views, ranks):
    config, turns = replace(PAPER, steps=1000), -(-views // ranks)
    batches = [views_after(config, (turns + turn) * ranks, views, ranks) for turn in range(turns)]
    assert all(view in own_views(views, rank, ranks) for batch in batches for rank, view in enumerate(batch))
    seen = Counter(view for batch in batches for view in batch)
    assert set(seen) == set(range(views))
    assert ranks > views or max(seen.values()) <= 2


@pytest.mark.parametrize(("views", "ranks", "start"), [(37, 1, 0), (37, 8, 0), (37, 8, 3), (2, 5, 0)])
def test_corrections_learn_when_every_photo_has_had_its_turn(views, ranks, start):
    config, rounds = replace(PAPER, steps=1000), [set()]
    for step in range(start, 500, ranks):
        if corrects_after(step, views, ranks):
            rounds.append(set())
        rounds[-1].update(views_after(config, step, views, ranks))
    assert len(rounds) > 12 and all(len(seen) == views for seen in rounds[:-1])


def test_a_batch_moves_a_parameter_as_far_as_its_photos_would_one_by_one():
    gradients, config = np.random.default_rng(0).normal(0.05, 1, (6000, 200)), replace(PAPER, steps=6000)

    def distance(batch):
        averages, place = adam.Averages(0.0, 0.0), 0.0
        for step in range(batch, len(gradients) + 1, batch):
            settings = settings_at(config, step, 100, batch)
            direction, averages = adam.adam(
                gradients[step - batch : step].sum(axis=0), averages, settings.adam
            )
            place += settings.rates.scale * direction
        return place, averages.second.mean()

    for found, expected in zip(distance(8), distance(1), strict=True):
        np.testing.assert_allclose(np.mean(found), np.mean(expected), rtol=0.02)


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
@pytest.mark.parametrize("total", [7, 16, 97, 400])
def test_a_table_is_dealt_like_cards_and_collected_whole(ranks, total, monkeypatch):
    monkeypatch.setattr(shards, "BLOCKS_AT_ONCE", 4)
    blocks = -(-total // 16)
    numbers = np.arange(1, 16 * blocks + 1, dtype=np.float32)
    whole = (numbers * (numbers <= total)).reshape(blocks, 1, 16) * np.float32([[1], [-1]])
    tables = np.zeros((ranks, -(-total // (16 * ranks)), 2, 16), np.float32)
    for rank, table in enumerate(tables):
        team = SimpleNamespace(size=ranks, scatter=lambda parts, rank=rank: parts[rank])
        shards.scatter_table(table, total, lambda piece: whole[piece], np, team)
        held = table[:, 0].ravel()
        assert held[held > 0].tolist() == list(range(rank + 1, total + 1, ranks))

    for piece in shards.pieces(total, team):
        parts = []
        team = SimpleNamespace(size=ranks, gather=lambda part, parts=parts: parts.append(part) or parts)
        parts += [table[shards._own_blocks(piece, team)] for table in tables[:-1]]
        np.testing.assert_array_equal(shards.gather_piece(tables[-1], piece, team), whole[piece])
