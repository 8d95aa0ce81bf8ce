"""A site's stream of duties. While it is open, the site counts as connected."""

import time
from collections.abc import AsyncGenerator

from pilotage.protocol.acquire import BOOKMARK_SECONDS
from pilotage.protocol.problems import Conflict
from pilotage_service.core.pilots import sites
from pilotage_service.core.rows import TokenRow
from pilotage_service.engine.events import Frame, Push
from pilotage_service.engine.leader import Leader


async def follow_duties(
    leader: Leader, caller: TokenRow, name: str, _push: Push
) -> AsyncGenerator[list[Frame]]:
    try:
        site = leader.apply(sites.connect, caller, name)
    except Conflict:
        return  # another got in since the route checked
    last, repeat_at = None, 0.0
    try:
        while True:
            changed = leader.outlets.signal(name)
            duties = await leader.call(sites.duties, name)
            if duties != last or time.monotonic() >= repeat_at:
                yield [Frame.of(duties)]
                last, repeat_at = duties, time.monotonic() + BOOKMARK_SECONDS - 1
            await changed.wait()
    finally:
        site.connected = False
