from agentmem_cli.main import app

app(prog_name="agentmem-kv")
