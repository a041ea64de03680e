"""Claude Code, through `claude -p`."""

import json
from pathlib import Path

from evalkit.agents.account import Account, Charge, Event, json_lines, session_logs
from evalkit.agents.coding import CodingAgent
from evalkit.agents.delivery import Reader
from evalkit.agents.login import user_folder
from evalkit.agents.protocol import Usage
from evalkit.sandbox.process import Finished

_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)
_ABOVE = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/**")


class ClaudeCode(CodingAgent):
    program = "claude"
    keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    endpoints = ("ANTHROPIC_BASE_URL",)
    reader = Reader(
        "Claude Code",
        entries=("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"),
        skills=(".claude",),
        also=r"(.*/)?CLAUDE(\.local)?\.md|\.claude/rules/.+\.md",
        import_hops=4,
        skips_over=4 * 2**20,
        drops_comments=True,
        auto_memory=True,
    )

    def login_files(self) -> dict[str, Path]:
        stored = user_folder("CLAUDE_CONFIG_DIR", ".claude") / ".credentials.json"
        keychains = "Library/Keychains"  # macOS
        return {".claude/.credentials.json": stored, keychains: Path.home() / keychains}

    def prepare(self, workspace: Path, home: Path) -> tuple[list[str], dict[str, str]]:
        settings = self.settings
        # Auto-memory is on in every arm, because turning it on changes the system prompt.
        own = {
            "autoMemoryDirectory": str(home / "memory"),
            "claudeMdExcludes": [str(up / name) for up in workspace.parents for name in _ABOVE],
        }
        arguments = [
            *("-p", "--output-format", "stream-json", "--verbose"),
            *("--allowedTools", "Bash,Read,Skill,WebFetch,WebSearch"),
            *("--permission-mode", "acceptEdits", "--strict-mcp-config"),
            *("--setting-sources", "project,local", "--settings", json.dumps(own)),
            *(("--model", settings.model) if settings.model else ()),
            *(("--max-turns", str(settings.max_turns)) if settings.max_turns else ()),
        ]
        env = dict.fromkeys(_QUIET, "1") | {"CLAUDE_CODE_MAX_RETRIES": str(settings.retries)}
        if settings.base_url:
            env["ANTHROPIC_BASE_URL"] = settings.base_url.rstrip("/").removesuffix("/v1")
        return arguments, env

    def read(self, done: Finished, home: Path) -> Account:
        account = Account()
        for event in json_lines(done.stdout):
            if event.get("subtype") == "init":
                account.model = event["model"]
            elif event.get("subtype") == "api_retry":
                account.error = f"{event.get('error_status') or ''} {event.get('error')}".strip()
            elif event.get("type") == "assistant":
                account.error = None
                uses = [part for part in event["message"]["content"] if part["type"] == "tool_use"]
                account.calls += [(use["name"], use["input"]) for use in uses]
            elif event.get("type") == "result":
                _read_result(event, account)
        account.charges = account.charges or _logged_charges(home)
        return account


def _read_result(result: Event, account: Account) -> None:
    # `usage` leaves out subagents. An unknown model is priced as the default one, wrongly.
    account.charges = [
        Charge(
            model,
            Usage(
                used["inputTokens"],
                used["outputTokens"],
                used["cacheReadInputTokens"],
                used["cacheCreationInputTokens"],
                used.get("cacheCreationEphemeral1hInputTokens", 0),
            ),
            None if used.get("costBasis") == "unknown" else used["costUSD"],
            is_total=True,
        )
        for model, used in result.get("modelUsage", {}).items()
    ]
    if result["subtype"] in ("error_max_turns", "error_max_budget_usd"):
        account.stop = "turn-limit"
    elif not result["is_error"]:
        account.output = result.get("result", "")
        account.stop = "denied" if result.get("permission_denials") else "done"
    elif result["subtype"] == "success":  # so it calls an error of the API
        account.error = f"{result.get('api_error_status') or ''} {result.get('result')}".strip()


def _logged_charges(home: Path) -> list[Charge]:
    """For a run that was killed before it printed its result."""
    logs = session_logs(home, ".claude/projects/**/*.jsonl")
    replies = [record["message"] for log in logs for record in log if record["type"] == "assistant"]
    charges = {}
    for reply in replies:
        used = reply["usage"]
        cached = (used.get(f"cache_{how}_input_tokens") or 0 for how in ("read", "creation"))
        hour = (used.get("cache_creation") or {}).get("ephemeral_1h_input_tokens", 0)
        usage = Usage(*(used["input_tokens"], used["output_tokens"], *cached, hour))
        if usage.total_input:
            charges[reply["id"]] = Charge(reply["model"], usage)
    return list(charges.values())
