"""The values. Each follows from its type and id, so only ids need remembering."""

import base64
import random
import zlib

ONE_STEP, TWO_STEPS, EITHER_WAY = "Login", "Fault", "Request"
EVENT_TYPES = (ONE_STEP, TWO_STEPS, EITHER_WAY)
HEARTBEAT, PROFILE = "Heartbeat", "Profile"
ROUTERS = 1000
# Slices of this compress by only a quarter.
NOISE = base64.b64encode(random.Random(0).randbytes(6 << 20)).decode()
LONGEST_DETAIL = {PROFILE: 6000}
USUAL_LONGEST_DETAIL = 1400
MEAN_EVENT_BYTES = USUAL_LONGEST_DETAIL // 2 + 85


def scramble(id: int) -> int:
    return zlib.crc32(b"%d" % id)


def router_of(id: int) -> int:
    return scramble(id) % ROUTERS


def document(kind: str, id: int) -> str:
    bits = scramble(id)
    start = bits % (len(NOISE) // 2)
    length = (bits >> 12) % LONGEST_DETAIL.get(kind, USUAL_LONGEST_DETAIL)
    return (
        f'{{"type":"{kind}","id":{id},"router":{bits % ROUTERS},"ms":{bits >> 20},'
        f'"detail":"{NOISE[start : start + length]}"}}'
    )
