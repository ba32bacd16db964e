from secondkey.cli import main

main(prog_name="secondkey")
