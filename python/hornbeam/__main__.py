from hornbeam._cli import main

main()
