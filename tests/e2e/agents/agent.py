"""Runs one tool loop with a Python framework: agent.py FRAMEWORK BASE_URL MODEL PROMPT."""

import sys
from pathlib import Path


def read_file(path: str) -> str:
    """Reads a text file."""
    return Path(path).read_text()


def pydantic_ai(url: str, model: str, prompt: str) -> str:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=url, api_key="none")
    return Agent(OpenAIResponsesModel(model, provider=provider), tools=[read_file]).run_sync(prompt).output


def langchain(url: str, model: str, prompt: str) -> str:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model=model, base_url=url, api_key="none", streaming=True)
    return create_agent(chat, [read_file]).invoke({"messages": [("user", prompt)]})["messages"][-1].text


print({"pydantic-ai": pydantic_ai, "langchain": langchain}[sys.argv[1]](*sys.argv[2:]))
