"""Writes the log of a job on 128 hosts that starts, trains for a long time, and loses one host."""

import random
from pathlib import Path

HOSTS, GPUS, GUILTY = 128, 8, 77
RANKS = HOSTS * GPUS
# What an operator would search for by hand.
PHRASES = [
    "Got completion",
    "retry counter exceeded",
    "ibv_reg_mr",
    "ibv_modify_qp",
    "async event",
    "Watchdog caught",
    "Timed out RDMA",
    "TX timeout",
    "No device found",
    "NIXL_ERR_BACKEND",
]


def nccl(rank: int, text: str) -> str:
    pid = 20_000 + rank
    return f"{rank:4}: gpu-{rank // GPUS:03}:{pid}:{pid + 61} [{rank % GPUS}] {text}\n"


def start(rank: int) -> str:
    address = f"eth0:10.20.0.{rank // GPUS + 1}<0>"
    return (
        nccl(rank, f"NCCL INFO Bootstrap: Using {address}")
        + nccl(rank, f"NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [1]mlx5_1:1/RoCE [RO]; OOB {address}")
        + nccl(rank, f"NCCL INFO comm 0x55e26e875550 rank {rank} nranks {RANKS} cudaDev 0 busId 18000 - Init COMPLETE")
    )


def routine(chance: random.Random) -> str:
    rank, step, buffer = chance.randrange(RANKS), chance.randrange(10**6), hex(chance.getrandbits(47))
    return chance.choice(
        [
            nccl(rank, f"NCCL INFO AllReduce: opCount {step:x} sendbuff {buffer} count {step} datatype 7 op 0 root 0"),
            nccl(rank, f"NCCL INFO Channel 03/0 : {rank}[7] -> {rank + 1}[0] [send] via NET/IB/0/GDRDMA"),
            nccl(rank, "NCCL INFO Connected all rings, use ring PXN 0 GDR 1"),
            f"{rank:4}: [2026-01-12 10:15:01] iteration {step} | elapsed time per iteration (ms): {step / 97:.1f}"
            f" | lm loss: {chance.random():.6f} | number of skipped iterations: 0\n",
            f"{rank:4}: UserWarning: could not find the cached file for shard {step}; it will be fetched again\n",
        ]
    )


def failure(rank: int) -> str:
    return nccl(
        rank,
        f"transport/net_ib.cc:2451 NCCL WARN NET/IB: Got completion from peer 10.20.0.{GUILTY + 1}<40315>"
        " with status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_0",
    )


def stray_failure(number: int) -> str:
    return f"from-{number}:7:9 [0] NCCL WARN NET/IB: Got completion from peer to-{number}<4242> with status=12\n"


def write(path: Path, megabytes: int) -> None:
    chance = random.Random(1)
    training = "".join(routine(chance) for _ in range(100_000))
    with open(path, "w") as file:
        file.writelines(start(rank) for rank in range(RANKS))
        while file.tell() < megabytes * 1e6:
            file.write(training)
        file.writelines(failure(rank) * 8 for rank in range(RANKS) if rank // GPUS != GUILTY)
