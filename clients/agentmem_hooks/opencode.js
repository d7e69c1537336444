// Written by `agentmem-kv connect opencode`. Its --undo removes this file.

import { spawn } from "node:child_process";

const { hook, mcp, server } = COMMANDS;

// Gives the text that the model should get, or "". It never fails.
const tell = (event) => new Promise((resolve) => {
  const child = spawn(hook[0], hook.slice(1), { stdio: ["pipe", "pipe", "ignore"], timeout: 10_000 });
  const pieces = [];
  child.stdout.on("data", (piece) => pieces.push(piece));
  child.on("error", () => resolve("{}")).on("close", () => resolve(Buffer.concat(pieces).toString() || "{}"));
  child.stdin.on("error", () => {}).end(JSON.stringify(event));
}).then((answer) => JSON.parse(answer).hookSpecificOutput?.additionalContext ?? "").catch(() => "");

export const AgentMemKv = async ({ directory }) => {
  const started = new Map(), lastTexts = new Map(), subagents = new Set();
  const send = (session_id, hook_event_name, more) =>
    tell({ session_id, hook_event_name, cwd: directory, agent_id: subagents.has(session_id) ? session_id : "", ...more });
  return {
    config: async (config) => {
      config.mcp = { [server]: { type: "local", command: mcp }, ...config.mcp };
    },
    event: async ({ event: { type, properties: { sessionID, info } = {} } }) => {
      if (type === "session.compacted") started.set(sessionID, "compact");
      if (type === "session.created" && info?.parentID) subagents.add(info.id);
      // Only now is it known which text was the final answer.
      const last_assistant_message = type === "session.idle" && lastTexts.get(sessionID);
      if (last_assistant_message && lastTexts.delete(sessionID)) await send(sessionID, "Stop", { last_assistant_message });
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const source = started.get(sessionID) ?? "startup";
      started.set(sessionID, "");
      const prompt = parts.filter((part) => part.type === "text" && !part.synthetic).map((part) => part.text).join("\n");
      const opening = source && (await send(sessionID, "SessionStart", { source }));
      const text = [opening, await send(sessionID, "UserPromptSubmit", { prompt })].filter(Boolean).join("\n");
      // Parts are ordered by their ids, and the user's own words must stay last.
      if (text) parts.unshift({ id: `prt_0${message.id}`, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    "tool.execute.after": async ({ sessionID, tool, callID, args }, output) => {
      await send(sessionID, "PostToolUse", { tool_name: tool, tool_input: args, tool_use_id: callID, tool_response: output?.output ?? output });
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      lastTexts.set(sessionID, text);
      await send(sessionID, "Stop", { last_assistant_message: text, interim: true });
    },
  };
};
