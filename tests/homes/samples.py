"""Small homes of each kind, and a way to put them on disk."""

ICP = """# ICP

> Who buys.

## Fit

- Dairies buy in spring. (Heard ×4 · calls · 2026-08→10 · internal · validated · last used 2026-10)
- Breweries want audits. (Believed · wk of 2026-01-14 · provisional)
- ~~Florists pay fastest.~~ Dropped.

| Trigger | Window | Evidence |
|---|---|---|
| A failed inspection | 30 days | Heard ×3 · replies · 2026-09 · provisional |
| A second site | 90 days | Believed — untested |

## Open hypotheses

- Caterers behave like bakeries.
"""
PROOF = """| ID | Claim | Level | Source | Date | Status | Last used |
|---|---|---|---|---|---|---|
| P-001 | Waste fell by a third | Observed | Pilot | 2026-08 | provisional | 2026-09 |
"""
PLAYS = """# Plays

## Inspection outbound

- **Status:** proven
- **Trigger:** a public hygiene notice
- **Rules learned:**
  - Quote the notice, see P-001. (Observed · replies · 2026-09)
  - Ring at dawn. (Observed · replies · 2026-09)
- **Last reviewed:** 2026-02-03

## Retired plays

### Trade shows

- **Retired:** 2026-08-04 — too dear
"""
FINDING = "- **[pitfall] the loader** — It drops the last batch.\n"
RECORD = '{"kind": "pitfall", "about": "the loader", "note": "It drops the last batch."}\n'
LEARNING = """## [LRN-20260301-001] correction

**Logged**: 2026-03-01T12:00:00Z
**Status**: pending

### Summary
{}

### Metadata
- Source: conversation
- Tags: ux

---
"""

# Each kind: its files, and a word found in each of its lessons and nowhere else.
KINDS = {
    "gtm": (
        {"ICP.md": ICP, "PROOF.md": PROOF, "PLAYS.md": PLAYS},
        "Dairies Breweries Florists failed second Caterers hygiene Quote dawn dear Waste",
    ),
    "arbor": (
        {
            ".arbor/sessions/a/EXPERIENCE.md": f"---\nname: x\n---\n\n# Findings\n\n{FINDING}",
            ".arbor/sessions/a/findings.jsonl": RECORD,
            ".arbor/sessions/b/EXPERIENCE.md": f"{FINDING}- **[leverage]** Cache embeddings.",
            ".arbor/sessions/b/findings.jsonl": RECORD + '{"note": "Seeds matter."}\n',
        },
        "batch embeddings Seeds",
    ),
    "imports": (
        {
            "CLAUDE.md": "@AGENTS.md\n",
            "AGENTS.md": "# Rules\n\n- Build it:\n```sh\n# comment\nmake world\n```\n"
            "- Lint first.\n  - Even scripts.\n\nProse counts too.\n",
            "web/CLAUDE.md": "@AGENTS.md\n",
            "web/AGENTS.md": "Never do these:\n\n- inline styles\n",
        },
        "world scripts Prose inline",
    ),
    "cursor": (
        {
            ".cursor/rules/style.mdc": "---\nglobs: *.py\ndescription:\n---\nRules:\n1. Be brief\n"
            "2. Annotate\n3. Inline it\n\nHere's an example for rule 2:\n\n```\nx: int\n```\n"
        },
        "brief int Inline",
    ),
    "auto-memory": (
        {
            "MEMORY.md": "# Memory\n\n- [Deploys](deploys.md) — canary\n- Likes terse replies\n",
            "deploys.md": "---\nname: deploys\ntype: feedback\n---\n- Use rings.\n- Wait a day.\n",
        },
        "terse rings",
    ),
    "dated": (
        {
            "tasks/lessons.md": "# 教訓\n\n## 2026-01-05 移行\n\n- 先に検証\n- 戻す\n\n"
            "## 2026-02-01\n\n夜間実行\n"
        },
        "先に検証 夜間実行",
    ),
    "learnings": (
        {
            ".learnings/LEARNINGS.md": LEARNING.format("Ask first.")
            + LEARNING.format("Stay narrow.")
        },
        "Ask narrow",
    ),
    "solutions": (
        {"docs/solutions/build/crlf.md": "---\ntitle: CRLF\n---\n# Fix\n\n- normalise\n- retest\n"},
        "normalise",
    ),
    "skills": (
        {
            ".claude/skills/pdf/SKILL.md": "---\nname: pdf\n---\n- Extract tables.\n- Merge.\n",
            ".claude/skills/pdf/logo.png": b"\x89PNG\0\xff",
            ".claude/skills/zip/SKILL.md": "---\nname: zip\n---\nCompress.\n",
        },
        "Extract Compress",
    ),
    "ace": (
        {
            "playbook.txt": "## RULES\n[shr-00001] Close ``` fences.\n[shr-00002] helpful=5 "
            "harmful=0 :: Paginate:\n```\n# all pages\nwhile more: pass\n```\n\n## APIS\n"
            "[api-00007] Log in once."
        },
        "fences while once",
    ),
    "front-matter": (
        {"l1.md": "---\nid: L-1\nstatus: provisional\ndate: 2026-01-01\n---\nAlpha.\n\nBeta.\n"},
        "Alpha",
    ),
    "plain-lines": ({"notes.txt": "Greet by name.\nSign off briefly.\n"}, "Greet briefly"),
}


def encoded(files):
    return {name: raw if isinstance(raw, bytes) else raw.encode() for name, raw in files.items()}


def write(folder, files):
    for name, content in encoded(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def on_disk(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".evalkit" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def holding(home, word):
    [lesson] = [lesson for lesson in home.lessons if word in lesson.text]
    return lesson
