from agentmem_cli.main import main

main()
