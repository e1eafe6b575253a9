import pytest
from helpers import write

from compare.builds.contents import files_in_command


@pytest.mark.pure
def test_a_file_that_only_a_comment_names_is_no_part_of_a_command():
    write("run.sh", ""), write("notes.txt", "")
    names = {path.name for path in files_in_command("./run.sh # see ./notes.txt", ".")}
    assert names == {"run.sh"}
