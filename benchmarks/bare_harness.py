"""The least that runs the benchmark's agent: python bare_harness.py MCP_URL CHECKPOINTS PROMPT"""

import asyncio
import sys

from deepagents import create_deep_agent
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from mcp import Client


async def main(url, checkpoints, prompt):
    async with Client(url) as client, AsyncSqliteSaver.from_conn_string(checkpoints) as saver:
        tool = (await client.list_tools()).tools[0]

        async def call(**arguments):
            return (await client.call_tool(tool.name, arguments)).content[0].text

        search = StructuredTool(
            name=tool.name,
            description=tool.description,
            args_schema=tool.input_schema,
            coroutine=call,
        )
        model = ChatOpenAI(model="main", use_responses_api=False)
        graph = create_deep_agent(model, [search], system_prompt="MAIN", checkpointer=saver)
        state = await graph.ainvoke(
            {"messages": [{"role": "user", "content": prompt}]},
            {"configurable": {"thread_id": "1"}},
            durability="sync",
        )
        print(state["messages"][-1].text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
