"""The process that runs tasks. It is built on the public client, and runs on asyncio."""
