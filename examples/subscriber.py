"""A scheduler's side of `resource.acquire`: after each change, can a job of 2 nodes by 4 cores run?"""

import asyncio

from pilotage import AsyncClient, ResourceView


async def main() -> None:
    view = ResourceView()
    async with AsyncClient() as client:
        async for message in client.acquire():  # reconnects and resumes by itself
            view.apply(message)
            if message["type"] == "bookmark":
                continue
            if view.can_fit_now(nodes=2, cores=4):
                verdict = "can start"
            elif view.can_ever_fit(nodes=2, cores=4):
                verdict = "must wait"
            else:
                verdict = "can never run"
            print(f"seq {view.seq}: up [{view.up}], so the job {verdict}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
