from agentmem_cli.entry import main

main()
