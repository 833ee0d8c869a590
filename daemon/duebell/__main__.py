from duebell.cli import main

main()
