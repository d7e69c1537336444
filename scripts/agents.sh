#!/usr/bin/env bash
# Installs the real agents that `make test-agents` runs, into .agents. It needs Node.js.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(@openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5)
mini=mini-swe-agent==2.4.6
[ "$(cat .agents/installed 2>/dev/null)" = "${packages[*]} $mini" ] && exit

# The programs come in packages of their own, so no install script has to run.
npm install --prefix .agents --ignore-scripts --no-audit --no-fund "${packages[@]}"
"${PYTHON:-python3}" -m venv .agents/mini
.agents/mini/bin/pip install --quiet --disable-pip-version-check "$mini"
cpu=$(node -p process.arch)
mkdir -p .agents/bin
ln -sf "../node_modules/@anthropic-ai/claude-code-linux-$cpu/claude" .agents/bin/claude
ln -sf "../node_modules/opencode-linux-$cpu/bin/opencode" .agents/bin/opencode
ln -sf ../node_modules/@openai/codex/bin/codex.js .agents/bin/codex
ln -sf ../mini/bin/mini .agents/bin/mini
echo "${packages[*]} $mini" >.agents/installed
